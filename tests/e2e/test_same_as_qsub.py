"""Each script goes in by `qsub` and by `gridburst submit`, and must become the same job."""

import json
import re
from contextlib import contextmanager

import pytest

from gridburst.grid.flavours import suns_label
from tests.e2e.sandbox import GRID_ROOT, running_sandbox, until

pytestmark = [pytest.mark.xdist_group(__name__), pytest.mark.lasts(180)]

ACCEPTED = {
    "no options": "echo hi\n",
    "no last newline": "#!/bin/sh\n#$ -N short",
    "name and cwd": "#!/bin/bash\n#$ -N analysis\n#$ -cwd\necho hi\n",
    "working directory": "#$ -wd /tmp\n",
    "relative working directory": "#$ -wd sub\n",
    "output paths without a colon": "#$ -o out.txt\n#$ -e /tmp/$JOB_NAME.$JOB_ID.err\n",
    "output for one host": "#$ -o local1:/tmp/out,/tmp/other -j y -i /dev/null\n",
    "array": "#$ -t 1-100\n",
    "array with a step and a limit": "#$ -t 2-20:3 -tc 2\n",
    "array of the single task 5": "#$ -t 5\n",
    "the later array wins": "#$ -t 1-4\n#$ -t 7-9\n",
    "largest array": "#$ -t 1-75000\n",
    "dependency": "#$ -hold_jid 1,anchor\n",
    "array dependency": "#$ -t 1-3 -hold_jid_ad anchor\n",
    "user hold": "#$ -h\n",
    "start time and priority": "#$ -a 203501011200.30 -p -100 -js 5\n",
    "resources": "#$ -l h_rt=0:10:0,h_vmem=1500M\n",
    "no space after the prefix": "#$-l h_rt=600\n",
    "hours only": "#$ -l h_rt=1::\n",
    "many minutes": "#$ -l h_rt=0:500:0\n",
    "the later request wins": "#$ -l h_rt=60\n#$ -l h_rt=120\n",
    "soft and hard": "#$ -soft -l arch=sol-sparc -q all.q -hard -l mem_free=1M\n",
    "a request that no host can meet": "#$ -l arch=vax\n",
    "one-host parallel job": "#$ -pe smp 2 -R y\n",
    "slot range and master queue": "#$ -pe mpi 2-8 -masterq all.q\n",
    "wildcard environment": "#$ -pe m* 4\n",
    "options after code": "echo first\n#$ -N late\necho second\n",
    "trailing comment": "#$ -N commented # and not -N this\n",
    "indented and doubled lines are ignored": "  #$ -N no\n##$ -t 1-5\necho hi\n",
    "CRLF": "#!/bin/sh\r\n#$ -N windows\r\n#$ -t 1-2\r\necho hi\r\n",
    "named variables": "#$ -v MODE=fast,MINE,UNSET\n",
    "the whole environment": "#$ -V\n",
    "shell, mail and account": "#$ -S /bin/sh -m bea -M ann@example.org -A grant7 -notify\n",
    "rerun, context and binding": "#$ -r y -ac step=1,by=ann -binding linear:1\n",
    "options from a file": "#$ -@ options\n",
    "clear": "#$ -N first -l h_rt=5\n#$ -clear\n",
    "validation as a warning": "#$ -w w\n",
    "an option for qsub itself": "#$ -terse\n",
    "no shell": "#$ -shell n\n",
    "text that looks like qsub's report": "echo 'é 日本'\njob-array tasks: 1-9:1\nmerge: y\n",
}
REFUSED = {
    "unknown option": "#$ -zzz\n",
    "stray word": "#$ whatever\n",
    "unknown resource": "#$ -l gpus=1\n",
    "four-part time": "#$ -l h_rt=0:500:0:0\n",
    "bad time": "#$ -l h_rt=soon\n",
    "unknown queue": "#$ -q gpu.q\n",
    "unknown project": "#$ -P none\n",
    "unknown parallel environment": "#$ -pe orte 2\n",
    "quoted wildcard": "#$ -pe 'm*' 2\n",
    "name starting with a digit": "#$ -N 1st\n",
    "name outside ASCII": "#$ -N café\n",
    "account outside ASCII": "#$ -A é\n",
    "name that is a keyword": "#$ -N all\n",
    "option that reads like a lost connection": "#$ -qmaster\n",
    "task zero": "#$ -t 0-3\n",
    "limit without an array": "#$ -tc 2\n",
    "unknown reservation": "#$ -ar 5\n",
    "strict validation": "#$ -w e -l arch=vax\n",
}
if GRID_ROOT:  # Open Cluster Scheduler takes any letter in a name, but only one -t
    ACCEPTED |= {
        f"{each} outside ASCII": REFUSED.pop(f"{each} outside ASCII")
        for each in ("name", "account")
    }
    ACCEPTED["rerun, context and binding"] = "#$ -r y -ac step=1,by=ann\n"  # 9.1 has no -binding
    REFUSED["a second array"] = ACCEPTED.pop("the later array wins")
ascii_only = pytest.mark.skipif(bool(GRID_ROOT), reason="only Debian's build refuses other letters")
REFUSED_IN_OUR_WORDS = {
    '#$ -N "two words"\n': "a job name with a space",
    "#$ -t 1-75001\n": "at most 75,000 tasks",
    "#$ -w v\n": "ask for a check",
    "#$ -verify\n": "ask for a check",
    "#$ -now y\n": "cannot wait for a node",
    "#$ -b y\n": "names a program",
    "#" * 2**20 + "\n": "limit of 1 MiB",
}
# Numbers and moments differ between any two jobs, and we submit a private copy of the file.
INCIDENTAL = ("job_number", "exec_file", "submission_time", "script_file", "scheduling info")
INCIDENTAL += ("submit_cmd_line", "effective_submit_cmd_line")  # Open Cluster Scheduler's
# With -V, we keep the user's token from the job, libdrmaa's switch for Eqw shows, and the shell
# script that starts `gridburst` in the sandbox has set PWD.
NOT_COMPARED = re.compile(r"GRIDBURST_|SGE_DRMAA_ALLOW_JOB_ERROR_STATE=|PWD=")
JSV = """#!/bin/sh
while read verb key value; do case $verb in
  START) echo STARTED;;
  PARAM) eval "$key=\\$value";;
  BEGIN) {};;
  QUIT) exit;;
esac; done
"""
RENAME = 'echo LOG INFO 7; echo "PARAM N x$N"; echo RESULT STATE CORRECT'
ENVIRONMENT = (
    "env -i $(env | grep -E '^(SGE_|GRIDBURST_|PATH=|HOME=)') MINE='a b' TZ=UTC LANG=C.UTF-8"
)


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    # No host has a slot and no node may be bought, so the jobs stay there to be compared.
    with running_sandbox(tmp_path_factory.mktemp("work"), scaling={"interval": "1h"}) as sandbox:
        sandbox.sh("gridburst pause; echo '-N fromfile -t 1-3' >options")
        sandbox.sh("qsub -N anchor -t 1-3", "true")
        yield sandbox


def both_ways(sandbox, script, arguments=""):
    (sandbox.folder / "job.sh").write_bytes(script.encode())
    theirs = sandbox.run(f"{ENVIRONMENT} qsub -terse job.sh {arguments}")
    return theirs, sandbox.run(f"{ENVIRONMENT} gridburst submit --json -- job.sh {arguments}")


def as_held(sandbox, job):
    report = sandbox.sh(f"qstat -j {job}").partition("scheduling info")[0]
    lines = map(split, report.splitlines()[1:])
    fields = {suns_label(name): value.strip() for name, _, value in lines}
    variables = {each for each in fields["env_list"].split(",") if not NOT_COMPARED.match(each)}
    state = sandbox.sh(f"qstat | awk '$1 == {job} {{print $5}}'")
    is_followed = GRID_ROOT and "parallel environment" in fields  # by a line that keeps its status
    read = "sed '1,2{/^test .* || eval .trap .*SGE_CWD_PATH/d}'" if is_followed else "cat"
    text = sandbox.sh(f"{read} /run/gridburst/qmaster/job_scripts/{job} | cksum")
    kept = {name: value for name, value in fields.items() if name not in INCIDENTAL}
    return kept | {"env_list": variables, "state": state, "text": text}


def split(line):
    return line.partition(":")


def assert_same_job(sandbox, script, arguments=""):
    theirs, ours = both_ways(sandbox, script, arguments)
    assert (theirs.returncode, ours.returncode) == (0, 0), theirs.stderr + ours.stderr
    expected = as_held(sandbox, re.search(r"^\d+", theirs.stdout, re.MULTILINE)[0])
    assert as_held(sandbox, json.loads(ours.stdout)["grid_id"]) == expected
    return expected


def new_jsv(sandbox, action):
    """Write a JSV script under a new name, so that qmaster cannot keep using the last one."""
    file = sandbox.folder / f"verifier{len(list(sandbox.folder.glob('verifier*')))}"
    file.write_text(JSV.format(action))
    file.chmod(0o755)
    return file


def post(sandbox, script, **fields):
    body = {"script": script, "workdir": str(sandbox.folder)}
    return sandbox.api.post("/jobs", json=body | fields)


def name_of(sandbox, response):
    assert response.status_code == 201, response.text
    return re.search(r"job_name: +(.*)", sandbox.sh(f"qstat -j {response.json()['grid_id']}"))[1]


def jobs_of(sandbox):
    ours = [job["id"] for job in sandbox.get("/jobs?source=gridburst")["items"]]
    return ours, sandbox.sh("qstat | wc -l")


def assert_refused(sandbox, reason, script="true\n", **fields):
    before = jobs_of(sandbox)
    response = post(sandbox, script, **fields)
    assert response.status_code == 422, response.text
    assert reason in response.json()["detail"]
    assert jobs_of(sandbox) == before


@contextmanager
def configured(sandbox, name, value):
    sandbox.sh("SGE_SINGLE_LINE=1 qconf -sconf | tail -n +2 >before")
    sandbox.sh(f"(grep -v '^{name} ' before; echo {name} {value}) >global; qconf -Mconf global")
    try:
        yield
    finally:
        sandbox.sh("cp before global; qconf -Mconf global")


@pytest.mark.parametrize("script", ACCEPTED.values(), ids=ACCEPTED)
def test_the_job_is_the_same(sandbox, script):
    assert_same_job(sandbox, script)


def test_arguments_are_the_same(sandbox):
    job = assert_same_job(sandbox, "echo $1\n", "-x 'two words' '$(not run)'")
    assert job["job_args"] == "-x,two words,$(not run)"


def test_default_options_of_the_folder_apply(sandbox):
    sandbox.sh("echo '-l h_rt=77 -cwd' >.sge_request")
    try:
        assert assert_same_job(sandbox, "true\n")["hard resource_list"] == "h_rt=77"
    finally:
        sandbox.sh("rm .sge_request")


@pytest.mark.parametrize(
    ("file", "script"),
    [
        ("/dev/null", "#$ -jsv {jsv}"),
        ("/dev/null", "#$ -sync y -jsv {jsv}"),
        ("more", "#$ -@ more"),
        ("'more options'", "#$ -@ 'more options'"),
        (".sge_request", ""),
        ("$SGE_ROOT/default/common/sge_request", ""),
    ],
)
def test_a_client_jsv_is_run_once_on_its_own_job_and_on_no_other(sandbox, file, script):
    jsv = new_jsv(sandbox, RENAME)
    sandbox.sh(f"echo -jsv {jsv} >{file}")
    try:
        answers = [post(sandbox, f"#$ -N job\n{script.format(jsv=jsv)}\n") for _ in range(2)]
    finally:
        sandbox.sh(f"test -c {file} || rm {file}")
    answers.append(post(sandbox, "#$ -N job\n"))
    assert [name_of(sandbox, each) for each in answers] == ["xjob", "xjob", "job"]


def test_the_job_is_the_same_whatever_a_client_jsv_changes(sandbox):
    changes = ("N by-$CLIENT", "t_max 9", "o /tmp/out", "j y", "cwd /tmp", "l_hard h_rt=9")
    action = "".join(f"echo PARAM {each}; " for each in changes) + "echo RESULT STATE CORRECT"
    script = f'#$ -N "two words"\n#$ -t 1-3 -V -jsv {new_jsv(sandbox, action)}\n'
    job = assert_same_job(sandbox, script, "-x 'a b'")
    assert (job["job_name"], job["job-array tasks"]) == ("by-qsub", "1-9:1")


def test_no_variable_or_default_is_left_for_the_next_job(sandbox):
    sandbox.sh("echo '-soft -l arch=vax -A first' >.sge_request")
    try:
        post(sandbox, "#$ -V -a 203501011200\n", env={"LEFT": "over", "TZ": "JST-9"})
    finally:
        sandbox.sh("rm .sge_request")
    assert "LEFT" not in str(assert_same_job(sandbox, "#$ -V -l h_rt=5 -a 203501011200\n"))


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("echo RESULT STATE REJECT ask the qmaster admin", "ask the qmaster admin"),
        ("echo RESULT STATE REJECT_WAIT not now", "not now"),
        ("echo it broke >&2; echo RESULT STATE ACCEPT", "it broke"),
        ("exit 1", "got no response from JSV"),
        pytest.param(
            "echo PARAM N café; echo RESULT STATE CORRECT",
            "a letter outside ASCII",
            marks=ascii_only,
        ),
    ],
)
def test_a_client_jsv_that_rejects_or_fails_refuses_its_own_job_alone(sandbox, action, reason):
    script = f"#$ -jsv {new_jsv(sandbox, action)}\n"
    assert_refused(sandbox, reason, script, env={"SGE_JSV_TIMEOUT": "2"})
    assert name_of(sandbox, post(sandbox, "#$ -N job\n")) == "job"


@pytest.mark.parametrize("verdict", ["REJECT", "REJECT_WAIT"])
def test_a_server_jsvs_refusal_is_passed_on_in_any_encoding(sandbox, verdict):
    jsv = new_jsv(sandbox, rf"printf 'RESULT STATE {verdict} refus\351 ici\n'")
    with configured(sandbox, "jsv_url", jsv):
        assert_refused(sandbox, "refus\ufffd ici")


def test_a_job_beyond_the_users_limit_is_refused(sandbox):
    with configured(sandbox, "max_u_jobs", 1):
        assert_refused(sandbox, "Submit it again later")


def test_a_reason_that_is_cut_in_mid_letter_is_still_a_refusal(sandbox):
    assert_refused(sandbox, "unknown resource", f"#$ -l x{'é' * 200}=1\n")


@ascii_only
def test_a_file_name_that_cannot_name_a_job_is_refused(sandbox):
    assert_refused(sandbox, "the file's name is the job's", name="é.sh")


def test_a_job_goes_in_when_qmaster_has_no_session_to_give(sandbox):
    post(sandbox, f"#$ -sync y -jsv {new_jsv(sandbox, RENAME)}\n")  # this ends the helper

    def is_out_of_sessions():
        """Open one more session and keep it. Return whether qmaster has refused one yet."""
        holder = "echo $$ >>holders; exec qsub -sync y -b y true 2>>refusals"
        sandbox.sh('touch refusals; setsid -f sh -c "$(cat)" >/dev/null 2>&1', holder)
        return "event client" in sandbox.sh("cat refusals")

    try:
        with configured(sandbox, "qmaster_params", "MAX_DYN_EC=1"):
            until(is_out_of_sessions)
            assert name_of(sandbox, post(sandbox, "#$ -N job\n")) == "job"
    finally:
        sandbox.run("kill $(cat holders)")


@pytest.mark.parametrize("script", REFUSED.values(), ids=REFUSED)
def test_what_qsub_refuses_is_refused_with_its_reason(sandbox, script):
    before = jobs_of(sandbox)
    theirs, ours = both_ways(sandbox, script)
    assert theirs.returncode and ours.returncode
    reason = (theirs.stderr or theirs.stdout).splitlines()[0].removeprefix("Unable to run job: ")
    assert reason.strip(" .") in ours.stderr
    assert jobs_of(sandbox) == before


@pytest.mark.parametrize(
    ("script", "reason"), REFUSED_IN_OUR_WORDS.items(), ids=REFUSED_IN_OUR_WORDS.values()
)
def test_limits_and_what_makes_no_script_job_are_explained(sandbox, script, reason):
    before = sandbox.get("/jobs")
    ours = sandbox.run("gridburst submit -", script)
    assert ours.returncode == 1
    assert reason in ours.stderr
    assert sandbox.get("/jobs") == before
