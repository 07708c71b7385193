SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.approvals (
    id bigint NOT NULL,
    state character varying(32) NOT NULL,
    reason text NOT NULL,
    scope text NOT NULL,
    jobs json NOT NULL,
    buys text NOT NULL,
    amounts json NOT NULL,
    ceilings json NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    closed_at bigint,
    closed_by text,
    done_if_approved bigint,
    done_if_denied bigint
);
CREATE SEQUENCE public.approvals_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.approvals_id_seq OWNED BY public.approvals.id;
CREATE TABLE public.events (
    id bigint NOT NULL,
    at bigint NOT NULL,
    subject text NOT NULL,
    state text,
    message text NOT NULL
);
CREATE SEQUENCE public.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.events_id_seq OWNED BY public.events.id;
CREATE TABLE public.interruptions (
    grid_id bigint NOT NULL,
    task bigint NOT NULL,
    node text NOT NULL,
    at bigint NOT NULL,
    cause text NOT NULL,
    requeued boolean NOT NULL
);
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    state character varying(32) NOT NULL,
    reason text,
    "user" text NOT NULL,
    name text NOT NULL,
    workdir text NOT NULL,
    cap bigint,
    plan bigint,
    idempotency_key text,
    fingerprint text NOT NULL,
    submission json,
    understood json NOT NULL,
    grid_id bigint,
    watched boolean NOT NULL,
    in_queue json NOT NULL,
    task_counts json NOT NULL,
    error text,
    accounting_offset bigint NOT NULL,
    submitted_at bigint NOT NULL,
    attempted_at bigint NOT NULL,
    missing_since bigint,
    cancelled_at bigint,
    finished_at bigint
);
CREATE SEQUENCE public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;
CREATE TABLE public.ledger (
    id bigint NOT NULL,
    at bigint NOT NULL,
    entry character varying(32) NOT NULL,
    amount bigint NOT NULL,
    day bigint NOT NULL,
    node text,
    job bigint,
    "user" text,
    project text,
    scope text
);
CREATE SEQUENCE public.ledger_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ledger_id_seq OWNED BY public.ledger.id;
CREATE TABLE public.logins (
    hash text NOT NULL,
    token bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE public.market_contracts (
    id bigint NOT NULL,
    "order" bigint NOT NULL,
    state character varying(32) NOT NULL,
    project text NOT NULL,
    service text NOT NULL,
    slots bigint NOT NULL,
    amount bigint NOT NULL,
    start bigint NOT NULL,
    "end" bigint NOT NULL,
    retry_at bigint NOT NULL,
    nodes bigint NOT NULL,
    hold json NOT NULL,
    holds bigint NOT NULL,
    reason text,
    reservation bigint,
    impaired_since bigint
);
CREATE SEQUENCE public.market_contracts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.market_contracts_id_seq OWNED BY public.market_contracts.id;
CREATE TABLE public.market_credits (
    id bigint NOT NULL,
    at bigint NOT NULL,
    project text NOT NULL,
    available bigint NOT NULL,
    escrowed bigint NOT NULL,
    cause text NOT NULL
);
CREATE SEQUENCE public.market_credits_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.market_credits_id_seq OWNED BY public.market_credits.id;
CREATE TABLE public.market_orders (
    id bigint NOT NULL,
    state character varying(32) NOT NULL,
    side character varying(32) NOT NULL,
    market character varying(32) NOT NULL,
    project text NOT NULL,
    "user" text NOT NULL,
    items json NOT NULL,
    placed_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    reason text,
    value bigint,
    price bigint
);
CREATE SEQUENCE public.market_orders_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.market_orders_id_seq OWNED BY public.market_orders.id;
CREATE TABLE public.market_projects (
    name text NOT NULL,
    slots bigint NOT NULL,
    traders json NOT NULL
);
CREATE TABLE public.market_trades (
    id bigint NOT NULL,
    contract bigint NOT NULL,
    sell bigint,
    seller text NOT NULL,
    market character varying(32) NOT NULL,
    slots bigint NOT NULL,
    amount bigint NOT NULL,
    start bigint NOT NULL,
    "end" bigint NOT NULL
);
CREATE SEQUENCE public.market_trades_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.market_trades_id_seq OWNED BY public.market_trades.id;
CREATE TABLE public.nodes (
    id text NOT NULL,
    number bigint NOT NULL,
    state character varying(32) NOT NULL,
    reason text NOT NULL,
    pool text NOT NULL,
    subnet text NOT NULL,
    slots bigint NOT NULL,
    resources json NOT NULL,
    spot boolean NOT NULL,
    price_per_hour bigint NOT NULL,
    billing_seconds bigint NOT NULL,
    launched_at bigint NOT NULL,
    request json,
    calls bigint NOT NULL,
    called_at bigint NOT NULL,
    instance_id text,
    host text,
    payer_job bigint NOT NULL,
    payer_user text NOT NULL,
    payer_project text,
    lease_until bigint NOT NULL,
    told_until bigint NOT NULL,
    settled_until bigint NOT NULL,
    ended_at bigint,
    end_cause text,
    enrolment_hash text,
    secret_hash text,
    beats bigint NOT NULL,
    heard_at bigint,
    reports_busy boolean NOT NULL,
    fault text,
    closed_because text,
    console text,
    booking bigint
);
CREATE TABLE public.notices (
    id text NOT NULL,
    at bigint NOT NULL,
    "to" text,
    event text NOT NULL,
    title text NOT NULL,
    text text NOT NULL,
    link text NOT NULL,
    attempts bigint NOT NULL,
    due_at bigint NOT NULL
);
CREATE TABLE public.plans (
    id bigint NOT NULL,
    state character varying(32) NOT NULL,
    reason text,
    "user" text NOT NULL,
    name text NOT NULL,
    deadline bigint NOT NULL,
    cap bigint,
    stages json NOT NULL,
    submissions json,
    quoted_at bigint NOT NULL,
    quotes json NOT NULL,
    accepted json,
    terms json,
    answers bigint NOT NULL,
    stage bigint NOT NULL,
    jobs_due bigint NOT NULL,
    rerun_tasks text,
    task_limit bigint NOT NULL,
    estimate json NOT NULL,
    forecast json,
    trouble character varying(32),
    question text,
    asked_at bigint,
    alternatives json NOT NULL,
    stuck_hosts json NOT NULL,
    on_stuck character varying(32),
    on_failure character varying(32)
);
CREATE SEQUENCE public.plans_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.plans_id_seq OWNED BY public.plans.id;
CREATE TABLE public.rests (
    pool text NOT NULL,
    subnet text NOT NULL,
    until bigint NOT NULL,
    refusals bigint NOT NULL,
    reason text NOT NULL
);
CREATE TABLE public.results (
    job bigint NOT NULL,
    task bigint NOT NULL,
    failure text,
    exit_status bigint,
    host text,
    conclusive boolean NOT NULL,
    runtime bigint NOT NULL
);
CREATE TABLE public.samples (
    at bigint NOT NULL,
    waiting bigint,
    running bigint,
    nodes bigint NOT NULL,
    spent bigint NOT NULL,
    committed bigint NOT NULL,
    "limit" bigint NOT NULL
);
CREATE TABLE public.site (
    id bigint NOT NULL,
    installation text NOT NULL,
    listener_key text,
    listener_certificate text,
    epoch bigint NOT NULL,
    nodes_made bigint NOT NULL,
    paused_because text,
    failed_boots bigint NOT NULL,
    offered_at json NOT NULL,
    ticked_at bigint,
    report json,
    verdicts json
);
CREATE SEQUENCE public.site_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.site_id_seq OWNED BY public.site.id;
CREATE TABLE public.tokens (
    id bigint NOT NULL,
    hash text NOT NULL,
    "user" text NOT NULL,
    role character varying(32) NOT NULL,
    created_at bigint NOT NULL,
    revoked_at bigint
);
CREATE SEQUENCE public.tokens_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tokens_id_seq OWNED BY public.tokens.id;
CREATE TABLE public.workloads (
    id bigint NOT NULL,
    kind character varying(32) NOT NULL,
    "user" text NOT NULL,
    "out" text NOT NULL,
    plan bigint,
    cap bigint,
    jobs json NOT NULL,
    to_submit json,
    stopped_because text
);
CREATE SEQUENCE public.workloads_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.workloads_id_seq OWNED BY public.workloads.id;
ALTER TABLE ONLY public.approvals ALTER COLUMN id SET DEFAULT nextval('public.approvals_id_seq'::regclass);
ALTER TABLE ONLY public.events ALTER COLUMN id SET DEFAULT nextval('public.events_id_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);
ALTER TABLE ONLY public.ledger ALTER COLUMN id SET DEFAULT nextval('public.ledger_id_seq'::regclass);
ALTER TABLE ONLY public.market_contracts ALTER COLUMN id SET DEFAULT nextval('public.market_contracts_id_seq'::regclass);
ALTER TABLE ONLY public.market_credits ALTER COLUMN id SET DEFAULT nextval('public.market_credits_id_seq'::regclass);
ALTER TABLE ONLY public.market_orders ALTER COLUMN id SET DEFAULT nextval('public.market_orders_id_seq'::regclass);
ALTER TABLE ONLY public.market_trades ALTER COLUMN id SET DEFAULT nextval('public.market_trades_id_seq'::regclass);
ALTER TABLE ONLY public.plans ALTER COLUMN id SET DEFAULT nextval('public.plans_id_seq'::regclass);
ALTER TABLE ONLY public.site ALTER COLUMN id SET DEFAULT nextval('public.site_id_seq'::regclass);
ALTER TABLE ONLY public.tokens ALTER COLUMN id SET DEFAULT nextval('public.tokens_id_seq'::regclass);
ALTER TABLE ONLY public.workloads ALTER COLUMN id SET DEFAULT nextval('public.workloads_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0003');
INSERT INTO public.approvals VALUES (1, 'approved', '$0.908333 over the job:9 cap buys 1 new small node: approved by root', 'job:9', '[9]', '1 new small node', '{"0": 908333}', '{"0": 1008333}', 1773185830, 1773272230, 1773187320, 'root', 1773187740, NULL);
INSERT INTO public.approvals VALUES (2, 'pending', '$9.266668 over the project:genomics cap buys 4 new small nodes', 'project:genomics', '[10, 11, 12, 13]', '4 new small nodes', '{"1772323200": 9266668}', '{"1772323200": 13266668}', 1773187321, 1773273721, NULL, NULL, 1773188021, NULL);
INSERT INTO public.events VALUES (1, 1773185400, 'plan p1', 'active', 'option fastest accepted');
INSERT INTO public.events VALUES (2, 1773185400, 'job j1', 'queued', '');
INSERT INTO public.events VALUES (3, 1773185400, 'job j2', 'queued', '');
INSERT INTO public.events VALUES (4, 1773185400, 'job j3', 'queued', '');
INSERT INTO public.events VALUES (5, 1773185400, 'job j4', 'queued', '');
INSERT INTO public.events VALUES (6, 1773185400, 'node n-9cc7c59492', 'launching', 'no free slot for job 1');
INSERT INTO public.events VALUES (7, 1773185400, 'node n-9afc40d962', 'launching', 'no free slot for job 1');
INSERT INTO public.events VALUES (8, 1773185400, 'node n-0d673c228a', 'launching', 'no free slot for jobs 5-6');
INSERT INTO public.events VALUES (9, 1773185400, 'node n-b184fab1f3', 'launching', 'no free slot for job 7');
INSERT INTO public.events VALUES (10, 1773185400, 'node n-cb045d5544', 'launching', 'no free slot for job 8');
INSERT INTO public.events VALUES (11, 1773185400, 'node n-9cc7c59492', 'booting', 'EC2 started i-0000');
INSERT INTO public.events VALUES (12, 1773185400, 'node n-9afc40d962', 'booting', 'EC2 started i-0001');
INSERT INTO public.events VALUES (13, 1773185400, 'node n-0d673c228a', 'booting', 'EC2 started i-0002');
INSERT INTO public.events VALUES (14, 1773185400, 'node n-b184fab1f3', 'booting', 'EC2 started i-0003');
INSERT INTO public.events VALUES (15, 1773185400, 'node n-cb045d5544', 'booting', 'EC2 started i-0004');
INSERT INTO public.events VALUES (16, 1773185400, 'node n-9cc7c59492', 'joining', 'Grid Engine expects it as ip-10-0-0-4');
INSERT INTO public.events VALUES (17, 1773185400, 'node n-9afc40d962', 'joining', 'Grid Engine expects it as ip-10-0-0-5');
INSERT INTO public.events VALUES (18, 1773185400, 'node n-0d673c228a', 'joining', 'Grid Engine expects it as ip-10-0-0-6');
INSERT INTO public.events VALUES (19, 1773185400, 'node n-b184fab1f3', 'joining', 'Grid Engine expects it as ip-10-0-0-7');
INSERT INTO public.events VALUES (20, 1773185400, 'node n-cb045d5544', 'joining', 'Grid Engine expects it as ip-10-0-0-8');
INSERT INTO public.events VALUES (21, 1773185520, 'node n-9cc7c59492', 'ready', 'its sge_execd has reported');
INSERT INTO public.events VALUES (22, 1773185520, 'node n-9afc40d962', 'ready', 'its sge_execd has reported');
INSERT INTO public.events VALUES (23, 1773185520, 'node n-0d673c228a', 'ready', 'its sge_execd has reported');
INSERT INTO public.events VALUES (24, 1773185520, 'node n-b184fab1f3', 'ready', 'its sge_execd has reported');
INSERT INTO public.events VALUES (25, 1773185520, 'node n-cb045d5544', 'ready', 'its sge_execd has reported');
INSERT INTO public.events VALUES (26, 1773185520, 'job j1', 'running', '');
INSERT INTO public.events VALUES (27, 1773185520, 'job j2', 'running', '');
INSERT INTO public.events VALUES (28, 1773185520, 'job j3', 'running', '');
INSERT INTO public.events VALUES (29, 1773185520, 'job j4', 'running', '');
INSERT INTO public.events VALUES (30, 1773185580, 'job j2', 'awaiting_result', '');
INSERT INTO public.events VALUES (31, 1773185640, 'job j2', 'failed', 'exit status 3');
INSERT INTO public.events VALUES (32, 1773185700, 'node n-9cc7c59492', 'retiring', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (33, 1773185700, 'node n-9afc40d962', 'retiring', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (34, 1773185700, 'node n-9cc7c59492', 'terminating', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (35, 1773185700, 'node n-9afc40d962', 'terminating', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (36, 1773185700, 'job j1', 'succeeded', '');
INSERT INTO public.events VALUES (37, 1773185700, 'plan p1', 'succeeded', 'it ended by its deadline');
INSERT INTO public.events VALUES (38, 1773185710, 'node n-9cc7c59492', 'vacating', 'EC2 confirms that the instance has ended');
INSERT INTO public.events VALUES (39, 1773185710, 'node n-9afc40d962', 'vacating', 'EC2 confirms that the instance has ended');
INSERT INTO public.events VALUES (40, 1773185710, 'node n-9cc7c59492', 'terminated', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (41, 1773185710, 'node n-9afc40d962', 'terminated', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (42, 1773185820, 'job j5', 'queued', '');
INSERT INTO public.events VALUES (43, 1773185830, 'node n-0d673c228a', 'vacating', 'Server.InternalError');
INSERT INTO public.events VALUES (44, 1773185830, 'node n-b184fab1f3', 'vacating', 'Server.InternalError');
INSERT INTO public.events VALUES (45, 1773185830, 'approval 1', 'pending', '$0.908333 over the job:9 cap buys 1 new small node');
INSERT INTO public.events VALUES (46, 1773185830, 'node n-0d673c228a', 'terminated', 'Server.InternalError');
INSERT INTO public.events VALUES (47, 1773185830, 'node n-b184fab1f3', NULL, 'Grid Engine job 7 failed: ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable');
INSERT INTO public.events VALUES (48, 1773185830, 'node n-b184fab1f3', 'terminated', 'Server.InternalError');
INSERT INTO public.events VALUES (49, 1773185830, 'job j3', 'queued', 'last run: requeued, because ip-10-0-0-6 ended under it: Server.InternalError');
INSERT INTO public.events VALUES (50, 1773185830, 'job j4', 'failed', 'ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable');
INSERT INTO public.events VALUES (51, 1773185830, 'site', NULL, 'Job 9 is over budget, and waiting for an approval.');
INSERT INTO public.events VALUES (52, 1773185890, 'node n-b52f7d0327', 'launching', 'no free slot for job 6');
INSERT INTO public.events VALUES (53, 1773185890, 'node n-b52f7d0327', 'booting', 'EC2 started i-0005');
INSERT INTO public.events VALUES (54, 1773185890, 'node n-b52f7d0327', 'joining', 'Grid Engine expects it as ip-10-0-0-4');
INSERT INTO public.events VALUES (55, 1773186010, 'node n-b52f7d0327', 'ready', 'its sge_execd has reported');
INSERT INTO public.events VALUES (56, 1773186010, 'node n-cb045d5544', 'draining', 'the budget could not see another job through on it');
INSERT INTO public.events VALUES (57, 1773186010, 'node n-b52f7d0327', 'draining', 'the budget could not see another job through on it');
INSERT INTO public.events VALUES (58, 1773186010, 'job j3', 'running', 'last run: requeued, because ip-10-0-0-6 ended under it: Server.InternalError');
INSERT INTO public.events VALUES (59, 1773186910, 'node n-b52f7d0327', 'retiring', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (60, 1773186910, 'node n-b52f7d0327', 'terminating', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (61, 1773186910, 'job j3', 'succeeded', '');
INSERT INTO public.events VALUES (62, 1773186920, 'node n-b52f7d0327', 'vacating', 'EC2 confirms that the instance has ended');
INSERT INTO public.events VALUES (63, 1773186920, 'node n-b52f7d0327', 'terminated', 'it is idle, and bills by the second');
INSERT INTO public.events VALUES (64, 1773187320, 'approval 1', 'approved', '$0.908333 over the job:9 cap buys 1 new small node: approved by root');
INSERT INTO public.events VALUES (65, 1773187321, 'node n-4776234d9d', 'launching', 'no free slot for job 9');
INSERT INTO public.events VALUES (66, 1773187321, 'approval 2', 'pending', '$9.266668 over the project:genomics cap buys 4 new small nodes');
INSERT INTO public.events VALUES (67, 1773187321, 'node n-4776234d9d', 'booting', 'EC2 started i-0006');
INSERT INTO public.events VALUES (68, 1773187321, 'node n-4776234d9d', 'joining', 'Grid Engine expects it as ip-10-0-0-4');
INSERT INTO public.events VALUES (69, 1773187321, 'site', NULL, 'Job 10 and 3 others are over budget, and waiting for an approval.');
INSERT INTO public.events VALUES (70, 1773187381, 'node n-4776234d9d', 'ready', 'its sge_execd has reported');
INSERT INTO public.events VALUES (71, 1773187381, 'node n-4776234d9d', 'draining', 'the budget could not see another job through on it');
INSERT INTO public.events VALUES (72, 1773187381, 'job j5', 'running', '');
INSERT INTO public.interruptions VALUES (6, 0, 'n-0d673c228a', 1773185830, 'requeued, because ip-10-0-0-6 ended under it: Server.InternalError', true);
INSERT INTO public.interruptions VALUES (7, 0, 'n-b184fab1f3', 1773185830, 'ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable', false);
INSERT INTO public.jobs VALUES (4, 'failed', 'ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable', 'daemon', 'job', '/', NULL, NULL, NULL, '52c2d0680cc61e2722ff5a0e5a26a6607c4c204a2f73e766a97394f8ad02fcb1', NULL, '{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}', 7, false, '{}', '{"failed": 1}', NULL, 5, 1773185400, 1773185400, 1773185830, NULL, 1773185830);
INSERT INTO public.jobs VALUES (5, 'running', NULL, 'daemon', 'job', '/', 100000, NULL, NULL, '8d8cb315248dd98d23e664ce7274934f0adf96191997c87558df4c9642c42eea', NULL, '{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}', 9, true, '{"running": "0"}', '{"running": 1}', NULL, 8, 1773185820, 1773185820, NULL, NULL, NULL);
INSERT INTO public.jobs VALUES (2, 'failed', 'exit status 3', 'daemon', 'job', '/', NULL, NULL, NULL, '0ae9e172982c834d9365f8e20ac4c1012a22d88a3deb2501e8d54220122a62e7', NULL, '{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}', 5, false, '{}', '{"failed": 1}', NULL, 1, 1773185400, 1773185400, 1773185580, NULL, 1773185640);
INSERT INTO public.jobs VALUES (1, 'succeeded', NULL, 'daemon', 'job', '/', NULL, 1, 'job 1 of plan p1', '6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b', NULL, '{"name": "job", "tasks": "1-4", "native_options": " -tc 4  ", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}', 1, false, '{}', '{"succeeded": 4}', NULL, 5, 1773185400, 1773185400, 1773185700, NULL, 1773185700);
INSERT INTO public.jobs VALUES (3, 'succeeded', NULL, 'daemon', 'job', '/', NULL, NULL, NULL, '6b03906e3932358a2db6bc6fed74b8bd2972794a6b3be36c1efdb298b6690d1c', NULL, '{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "y"}, "only_tasks": null}', 6, false, '{}', '{"succeeded": 1}', NULL, 8, 1773185400, 1773185400, 1773186910, NULL, 1773186910);
INSERT INTO public.ledger VALUES (1, 1773185400, 'reserve', 500000, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (2, 1773185400, 'reserve', 62500, 1773187200, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (3, 1773185400, 'reserve', 500000, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (4, 1773185400, 'reserve', 62500, 1773187200, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (5, 1773185400, 'reserve', 500000, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (6, 1773185400, 'reserve', 62500, 1773187200, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (7, 1773185400, 'reserve', 500000, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (8, 1773185400, 'reserve', 62500, 1773187200, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (9, 1773185400, 'reserve', 1900000, 1773100800, 'n-cb045d5544', 8, 'nobody', 'genomics', NULL);
INSERT INTO public.ledger VALUES (10, 1773185460, 'settle', 16667, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (11, 1773185460, 'settle', 16667, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (12, 1773185460, 'settle', 16667, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (13, 1773185460, 'settle', 16667, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (14, 1773185460, 'settle', 1900000, 1773100800, 'n-cb045d5544', 8, 'nobody', 'genomics', NULL);
INSERT INTO public.ledger VALUES (15, 1773185460, 'reserve', 62500, 1773187200, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (16, 1773185460, 'reserve', 62500, 1773187200, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (17, 1773185460, 'reserve', 62500, 1773187200, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (18, 1773185460, 'reserve', 62500, 1773187200, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (19, 1773185520, 'settle', 16667, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (20, 1773185520, 'settle', 16667, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (21, 1773185520, 'settle', 16667, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (22, 1773185520, 'settle', 16667, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (23, 1773185580, 'settle', 16666, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (24, 1773185580, 'settle', 16666, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (25, 1773185580, 'settle', 16666, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (26, 1773185580, 'settle', 16666, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (27, 1773185640, 'settle', 16667, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (28, 1773185640, 'settle', 16667, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (29, 1773185640, 'settle', 16667, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (30, 1773185640, 'settle', 16667, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (31, 1773185700, 'settle', 16667, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (32, 1773185700, 'settle', 16667, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (33, 1773185700, 'settle', 16667, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (34, 1773185700, 'settle', 16667, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (35, 1773185700, 'reserve', 625000, 1773187200, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (36, 1773185700, 'reserve', 625000, 1773187200, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (37, 1773185700, 'settle', 278, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (38, 1773185700, 'release', 416388, 1773100800, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (39, 1773185700, 'release', 125000, 1773187200, 'n-9cc7c59492', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (40, 1773185700, 'settle', 278, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (41, 1773185700, 'release', 416388, 1773100800, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (42, 1773185700, 'release', 125000, 1773187200, 'n-9afc40d962', 1, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (43, 1773185710, 'settle', 2778, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (44, 1773185710, 'settle', 2778, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (45, 1773185770, 'settle', 16666, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (46, 1773185770, 'settle', 16666, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (47, 1773185830, 'settle', 14167, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (48, 1773185830, 'release', 383055, 1773100800, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (49, 1773185830, 'release', 750000, 1773187200, 'n-0d673c228a', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (50, 1773185830, 'settle', 14167, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (51, 1773185830, 'release', 383055, 1773100800, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (52, 1773185830, 'release', 750000, 1773187200, 'n-b184fab1f3', 7, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (53, 1773185890, 'reserve', 363889, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (54, 1773185890, 'reserve', 750000, 1773187200, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (55, 1773185950, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (56, 1773186010, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (57, 1773186070, 'settle', 16666, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (58, 1773186130, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (59, 1773186130, 'reserve', 125000, 1773187200, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (60, 1773186190, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (61, 1773186250, 'settle', 16666, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (62, 1773186310, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (63, 1773186370, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (64, 1773186430, 'settle', 16666, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (65, 1773186490, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (66, 1773186550, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (67, 1773186610, 'settle', 16666, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (68, 1773186610, 'reserve', 125000, 1773187200, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (69, 1773186670, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (70, 1773186730, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (71, 1773186790, 'settle', 16666, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (72, 1773186850, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (73, 1773186910, 'settle', 16667, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (74, 1773186910, 'settle', 278, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (75, 1773186910, 'release', 80277, 1773100800, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (76, 1773186910, 'release', 1000000, 1773187200, 'n-b52f7d0327', 6, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (77, 1773187320, 'grant', 908333, 1773187200, NULL, 9, NULL, NULL, 'job:9');
INSERT INTO public.ledger VALUES (78, 1773187321, 'reserve', 916667, 1773187200, 'n-4776234d9d', 9, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (79, 1773187381, 'settle', 16667, 1773187200, 'n-4776234d9d', 9, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (80, 1773187441, 'settle', 16667, 1773187200, 'n-4776234d9d', 9, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (81, 1773187441, 'release', 16667, 1773187200, 'n-4776234d9d', 9, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (82, 1773187501, 'settle', 16666, 1773187200, 'n-4776234d9d', 9, 'daemon', NULL, NULL);
INSERT INTO public.ledger VALUES (83, 1773187561, 'settle', 16667, 1773187200, 'n-4776234d9d', 9, 'daemon', NULL, NULL);
INSERT INTO public.nodes VALUES ('n-0d673c228a', 3, 'terminated', 'Server.InternalError', 'small', 'subnet-a', 2, '{"local_only": "false"}', false, 1000000, 1, 1773185400, NULL, 1, 1773185400, 'i-0002', 'ip-10-0-0-6', 6, 'daemon', NULL, 1773189900, 1773189900, 1773185821, 1773185821, 'Server.InternalError', NULL, '6e0ce339ab24754f2a874582fefde47de12ac0fc111f01550d108761125aada2', 12, 1773185791, true, NULL, NULL, NULL, NULL);
INSERT INTO public.nodes VALUES ('n-b184fab1f3', 4, 'terminated', 'Server.InternalError', 'small', 'subnet-a', 2, '{"local_only": "false"}', false, 1000000, 1, 1773185400, NULL, 1, 1773185400, 'i-0003', 'ip-10-0-0-7', 7, 'daemon', NULL, 1773189900, 1773189900, 1773185821, 1773185821, 'Server.InternalError', NULL, 'b68e72265ebda4ddd70f5be34b070535021d3b1002cfa7023464212d070e1176', 12, 1773185791, true, NULL, NULL, NULL, NULL);
INSERT INTO public.nodes VALUES ('n-9cc7c59492', 1, 'terminated', 'it is idle, and bills by the second', 'small', 'subnet-a', 2, '{"local_only": "false"}', false, 1000000, 1, 1773185400, NULL, 1, 1773185400, 'i-0000', 'ip-10-0-0-4', 1, 'daemon', NULL, 1773185941, 1773187650, 1773185701, 1773185701, 'it is idle, and bills by the second', NULL, '6c1c42b4bd43dcf0647440bc1c75aff52987caa1ff704eeb844214a0b8195622', 8, 1773185671, false, NULL, NULL, NULL, NULL);
INSERT INTO public.nodes VALUES ('n-9afc40d962', 2, 'terminated', 'it is idle, and bills by the second', 'small', 'subnet-a', 2, '{"local_only": "false"}', false, 1000000, 1, 1773185400, NULL, 1, 1773185400, 'i-0001', 'ip-10-0-0-5', 1, 'daemon', NULL, 1773185941, 1773187650, 1773185701, 1773185701, 'it is idle, and bills by the second', NULL, '145e33822afe0fd37efa225241690b542c77a2c58eed184ea942d07976203ebe', 8, 1773185671, false, NULL, NULL, NULL, NULL);
INSERT INTO public.nodes VALUES ('n-b52f7d0327', 6, 'terminated', 'it is idle, and bills by the second', 'small', 'subnet-a', 2, '{"local_only": "false"}', false, 1000000, 1, 1773185890, NULL, 1, 1773185890, 'i-0005', 'ip-10-0-0-4', 6, 'daemon', NULL, 1773187151, 1773190800, 1773186911, 1773186911, 'it is idle, and bills by the second', NULL, '4bdf75db826bc3996ae35871df6f61ecbff8fcf2ab5c00d0cf863845063dc4c0', 32, 1773186901, false, NULL, NULL, NULL, NULL);
INSERT INTO public.nodes VALUES ('n-cb045d5544', 5, 'draining', 'the budget could not see another job through on it', 'wide', 'subnet-a', 4, '{"local_only": "false"}', false, 1900000, 3600, 1773185400, NULL, 1, 1773185400, 'i-0004', 'ip-10-0-0-8', 8, 'nobody', 'genomics', 1773189000, 1773189000, 1773187561, NULL, NULL, NULL, '660ad1a159d3c0abf9992f7bb1eeeae92261223eb247380b58140210c3fee65f', 72, 1773187591, true, NULL, NULL, NULL, NULL);
INSERT INTO public.nodes VALUES ('n-4776234d9d', 7, 'draining', 'the budget could not see another job through on it', 'small', 'subnet-a', 2, '{"local_only": "false"}', false, 1000000, 1, 1773187321, NULL, 1, 1773187321, 'i-0006', 'ip-10-0-0-4', 9, 'daemon', NULL, 1773190561, 1773190561, 1773187561, NULL, NULL, NULL, '696510baf4614b8d6f106c93544e17904eb0ab3702bbff444777cb7152697c7a', 8, 1773187591, true, NULL, NULL, NULL, NULL);
INSERT INTO public.plans VALUES (1, 'succeeded', 'it ended by its deadline', 'daemon', 'job', 1773199800, NULL, '[{"request": ["daemon", 1, null, null, null, 0, [], []], "tasks": 4, "estimate": {"seconds": 200.0, "source": "given", "doubt": 0.15, "scatter": 0.25}, "most_at_once": null, "reruns": false, "running": {}, "stuck_until": {}}]', NULL, 1773185400, '[{"id": "cheapest", "pool": "small", "width": 2, "nodes": 1, "cost": 159167, "least_cost": 144445, "most_cost": 175834, "needs": 241945, "finish_at": 1773185943, "earliest_at": 1773185868, "latest_at": 1773186072, "meets_deadline": true, "needs_approval": false}, {"id": "fastest", "pool": "small", "width": 4, "nodes": 2, "cost": 207224, "least_cost": 192778, "most_cost": 227946, "needs": 356112, "finish_at": 1773185769, "earliest_at": 1773185696, "latest_at": 1773185866, "meets_deadline": true, "needs_approval": false}]', '{"id": "fastest", "pool": "small", "width": 4, "nodes": 2, "cost": 207224, "least_cost": 192778, "most_cost": 227946, "needs": 356112, "finish_at": 1773185769, "earliest_at": 1773185696, "latest_at": 1773185866, "meets_deadline": true, "needs_approval": false}', '{"pool": "small", "width": 4, "allowance": 227946, "keeps_deadline": true}', 0, 0, 1, NULL, 4, '{"seconds": 200.0, "source": "given", "doubt": 0.15, "scatter": 0.25}', '{"id": "forecast", "pool": "small", "width": 4, "nodes": 2, "cost": 161668, "least_cost": 150000, "most_cost": 178334, "needs": 177222, "finish_at": 1773185710, "earliest_at": 1773185642, "latest_at": 1773185807, "meets_deadline": true, "needs_approval": false}', NULL, NULL, NULL, '[]', '[]', NULL, NULL);
INSERT INTO public.results VALUES (2, 0, 'exit status 3', 3, 'ip-10-0-0-6', true, 100);
INSERT INTO public.results VALUES (1, 1, NULL, 0, 'ip-10-0-0-4', true, 200);
INSERT INTO public.results VALUES (1, 2, NULL, 0, 'ip-10-0-0-4', true, 200);
INSERT INTO public.results VALUES (1, 3, NULL, 0, 'ip-10-0-0-5', true, 200);
INSERT INTO public.results VALUES (1, 4, NULL, 0, 'ip-10-0-0-5', true, 200);
INSERT INTO public.results VALUES (3, 0, NULL, 0, 'ip-10-0-0-4', true, 900);
INSERT INTO public.samples VALUES (1773185400, 8, 0, 0, 0, 0, 9000000);
INSERT INTO public.samples VALUES (1773185460, 8, 0, 5, 0, 4150000, 9000000);
INSERT INTO public.samples VALUES (1773185520, 0, 8, 5, 1966668, 4400000, 9000000);
INSERT INTO public.samples VALUES (1773185580, 0, 7, 5, 2033336, 4400000, 9000000);
INSERT INTO public.samples VALUES (1773185640, 0, 7, 5, 2100000, 4400000, 9000000);
INSERT INTO public.samples VALUES (1773185700, 0, 3, 5, 2166668, 4400000, 9000000);
INSERT INTO public.samples VALUES (1773185710, 0, 3, 3, 2233892, 4567224, 9000000);
INSERT INTO public.samples VALUES (1773185770, 0, 3, 3, 2239448, 4567224, 9000000);
INSERT INTO public.samples VALUES (1773185830, 1, 3, 3, 2272780, 4567224, 9000000);
INSERT INTO public.samples VALUES (1773185890, 2, 1, 1, 2301114, 2301114, 9000000);
INSERT INTO public.samples VALUES (1773185950, 2, 1, 2, 2301114, 3415003, 9000000);
INSERT INTO public.samples VALUES (1773186010, 1, 2, 2, 2317781, 3415003, 9000000);
INSERT INTO public.samples VALUES (1773186070, 1, 2, 2, 2334448, 3415003, 9000000);
INSERT INTO public.samples VALUES (1773186130, 1, 2, 2, 2351114, 3415003, 9000000);
INSERT INTO public.samples VALUES (1773186190, 1, 2, 2, 2367781, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186250, 1, 2, 2, 2384448, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186310, 1, 2, 2, 2401114, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186370, 1, 2, 2, 2417781, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186430, 1, 2, 2, 2434448, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186490, 1, 2, 2, 2451114, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186550, 1, 2, 2, 2467781, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186610, 1, 2, 2, 2484448, 3540003, 9000000);
INSERT INTO public.samples VALUES (1773186670, 1, 2, 2, 2501114, 3665003, 9000000);
INSERT INTO public.samples VALUES (1773186730, 1, 2, 2, 2517781, 3665003, 9000000);
INSERT INTO public.samples VALUES (1773186790, 1, 2, 2, 2534448, 3665003, 9000000);
INSERT INTO public.samples VALUES (1773186850, 1, 2, 2, 2551114, 3665003, 9000000);
INSERT INTO public.samples VALUES (1773186910, 1, 1, 2, 2567781, 3665003, 9000000);
INSERT INTO public.samples VALUES (1773186920, 1, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773186980, 1, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773187040, 1, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773187100, 1, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773187160, 1, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773187220, 1, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773187280, 1, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773187321, 5, 1, 1, 2584726, 2584726, 9000000);
INSERT INTO public.samples VALUES (1773187381, 4, 2, 2, 2584726, 3501393, 9000000);
INSERT INTO public.samples VALUES (1773187441, 4, 2, 2, 2601393, 3501393, 9000000);
INSERT INTO public.samples VALUES (1773187501, 4, 2, 2, 2618060, 3484726, 9000000);
INSERT INTO public.samples VALUES (1773187561, 4, 2, 2, 2634726, 3484726, 9000000);
INSERT INTO public.site VALUES (1, 'a9c0a72a2803a270', NULL, NULL, 39, 7, NULL, 0, '{}', 1773187561, '{"notes": ["Job 10 and 3 others are over budget, and waiting for an approval."], "alarms": [], "queue": {"tasks": {"queued": 4, "held": 0, "error": 0, "running": 2}, "used": {"local": 0, "ip-10-0-0-8": 4, "ip-10-0-0-4": 2}}, "tunnels": {}}', '{"at": 1773187561, "newest": 13, "groups": [["nobody", ["running", "Nothing of it is waiting.", false, true], "8"], ["daemon", ["running", "Nothing of it is waiting.", false, true], "9"], ["daemon", ["over budget, and waiting for an approval", "See `gridburst approvals`.", true, false], "10-13:1"]]}');
SELECT pg_catalog.setval('public.approvals_id_seq', 2, true);
SELECT pg_catalog.setval('public.events_id_seq', 72, true);
SELECT pg_catalog.setval('public.jobs_id_seq', 5, true);
SELECT pg_catalog.setval('public.ledger_id_seq', 83, true);
SELECT pg_catalog.setval('public.market_contracts_id_seq', 1, false);
SELECT pg_catalog.setval('public.market_credits_id_seq', 1, false);
SELECT pg_catalog.setval('public.market_orders_id_seq', 1, false);
SELECT pg_catalog.setval('public.market_trades_id_seq', 1, false);
SELECT pg_catalog.setval('public.plans_id_seq', 1, true);
SELECT pg_catalog.setval('public.site_id_seq', 1, false);
SELECT pg_catalog.setval('public.tokens_id_seq', 1, false);
SELECT pg_catalog.setval('public.workloads_id_seq', 1, false);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.approvals
    ADD CONSTRAINT pk_approvals PRIMARY KEY (id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT pk_events PRIMARY KEY (id);
ALTER TABLE ONLY public.interruptions
    ADD CONSTRAINT pk_interruptions PRIMARY KEY (grid_id, task, node);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT pk_jobs PRIMARY KEY (id);
ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT pk_ledger PRIMARY KEY (id);
ALTER TABLE ONLY public.logins
    ADD CONSTRAINT pk_logins PRIMARY KEY (hash);
ALTER TABLE ONLY public.market_contracts
    ADD CONSTRAINT pk_market_contracts PRIMARY KEY (id);
ALTER TABLE ONLY public.market_credits
    ADD CONSTRAINT pk_market_credits PRIMARY KEY (id);
ALTER TABLE ONLY public.market_orders
    ADD CONSTRAINT pk_market_orders PRIMARY KEY (id);
ALTER TABLE ONLY public.market_projects
    ADD CONSTRAINT pk_market_projects PRIMARY KEY (name);
ALTER TABLE ONLY public.market_trades
    ADD CONSTRAINT pk_market_trades PRIMARY KEY (id);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT pk_nodes PRIMARY KEY (id);
ALTER TABLE ONLY public.notices
    ADD CONSTRAINT pk_notices PRIMARY KEY (id);
ALTER TABLE ONLY public.plans
    ADD CONSTRAINT pk_plans PRIMARY KEY (id);
ALTER TABLE ONLY public.rests
    ADD CONSTRAINT pk_rests PRIMARY KEY (pool, subnet);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT pk_results PRIMARY KEY (job, task);
ALTER TABLE ONLY public.samples
    ADD CONSTRAINT pk_samples PRIMARY KEY (at);
ALTER TABLE ONLY public.site
    ADD CONSTRAINT pk_site PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT pk_tokens PRIMARY KEY (id);
ALTER TABLE ONLY public.workloads
    ADD CONSTRAINT pk_workloads PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT uq_tokens_hash UNIQUE (hash);
CREATE INDEX ix_approvals_state ON public.approvals USING btree (state);
CREATE INDEX ix_events_subject ON public.events USING btree (subject);
CREATE INDEX ix_jobs_grid_id ON public.jobs USING btree (grid_id);
CREATE INDEX ix_jobs_plan ON public.jobs USING btree (plan);
CREATE INDEX ix_jobs_state_id ON public.jobs USING btree (state, id);
CREATE INDEX ix_jobs_user_id ON public.jobs USING btree ("user", id);
CREATE UNIQUE INDEX ix_jobs_user_idempotency_key ON public.jobs USING btree ("user", idempotency_key);
CREATE INDEX ix_jobs_user_state_id ON public.jobs USING btree ("user", state, id);
CREATE INDEX ix_jobs_watched ON public.jobs USING btree (watched);
CREATE INDEX ix_ledger_day ON public.ledger USING btree (day);
CREATE INDEX ix_ledger_job ON public.ledger USING btree (job);
CREATE INDEX ix_ledger_node ON public.ledger USING btree (node);
CREATE INDEX ix_market_contracts_end ON public.market_contracts USING btree ("end");
CREATE INDEX ix_market_contracts_order ON public.market_contracts USING btree ("order");
CREATE INDEX ix_market_contracts_state ON public.market_contracts USING btree (state);
CREATE INDEX ix_market_credits_project ON public.market_credits USING btree (project);
CREATE INDEX ix_market_orders_placed_at ON public.market_orders USING btree (placed_at);
CREATE INDEX ix_market_orders_project ON public.market_orders USING btree (project);
CREATE INDEX ix_market_orders_state ON public.market_orders USING btree (state);
CREATE INDEX ix_market_trades_contract ON public.market_trades USING btree (contract);
CREATE INDEX ix_market_trades_end ON public.market_trades USING btree ("end");
CREATE INDEX ix_nodes_booking ON public.nodes USING btree (booking);
CREATE INDEX ix_nodes_instance_id ON public.nodes USING btree (instance_id);
CREATE INDEX ix_nodes_number ON public.nodes USING btree (number);
CREATE INDEX ix_nodes_state ON public.nodes USING btree (state);
CREATE INDEX ix_notices_due_at ON public.notices USING btree (due_at);
CREATE INDEX ix_plans_state ON public.plans USING btree (state);
CREATE INDEX ix_plans_user_quoted_at ON public.plans USING btree ("user", quoted_at);
CREATE INDEX ix_workloads_plan ON public.workloads USING btree (plan);
CREATE INDEX ix_workloads_user ON public.workloads USING btree ("user");
ALTER TABLE ONLY public.interruptions
    ADD CONSTRAINT fk_interruptions_node FOREIGN KEY (node) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT fk_jobs_plan FOREIGN KEY (plan) REFERENCES public.plans(id);
ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT fk_ledger_node FOREIGN KEY (node) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.logins
    ADD CONSTRAINT fk_logins_token FOREIGN KEY (token) REFERENCES public.tokens(id);
ALTER TABLE ONLY public.market_contracts
    ADD CONSTRAINT fk_market_contracts_order FOREIGN KEY ("order") REFERENCES public.market_orders(id);
ALTER TABLE ONLY public.market_trades
    ADD CONSTRAINT fk_market_trades_contract FOREIGN KEY (contract) REFERENCES public.market_contracts(id);
ALTER TABLE ONLY public.market_trades
    ADD CONSTRAINT fk_market_trades_sell FOREIGN KEY (sell) REFERENCES public.market_orders(id);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT fk_results_job FOREIGN KEY (job) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.workloads
    ADD CONSTRAINT fk_workloads_plan FOREIGN KEY (plan) REFERENCES public.plans(id) ON DELETE CASCADE;
