<?xml version='1.0'?>
<job_info  xmlns:xsd="https://github.com/hpc-gridware/clusterscheduler/raw/master/source/dist/util/resources/schemas/qstat/qstat.xsd">
  <queue_info>
    <Queue-List>
      <name>all.q@local1</name>
      <qtype>BIP</qtype>
      <slots_used>4</slots_used>
      <slots_resv>0</slots_resv>
      <slots_total>4</slots_total>
      <arch>lx-amd64</arch>
      <resource name="local_only" type="gf">1.000000</resource>
      <resource name="gridburst_unfunded" type="gf">1.000000</resource>
      <resource name="gridburst_ordinary" type="gf">1.000000</resource>
      <resource name="arch" type="hl">lx-amd64</resource>
      <resource name="num_proc" type="hl">2</resource>
      <resource name="mem_total" type="hl">23.538G</resource>
      <resource name="swap_total" type="hl">0.000</resource>
      <resource name="virtual_total" type="hl">23.538G</resource>
      <resource name="load_avg" type="hl">4.350000</resource>
      <resource name="load_short" type="hl">4.910000</resource>
      <resource name="load_medium" type="hl">4.350000</resource>
      <resource name="load_long" type="hl">3.240000</resource>
      <resource name="mem_free" type="hl">18.124G</resource>
      <resource name="swap_free" type="hl">0.000</resource>
      <resource name="virtual_free" type="hl">18.124G</resource>
      <resource name="mem_used" type="hl">5.414G</resource>
      <resource name="swap_used" type="hl">0.000</resource>
      <resource name="virtual_used" type="hl">5.414G</resource>
      <resource name="cpu" type="hl">100.000000</resource>
      <resource name="m_topology" type="hl">SCC</resource>
      <resource name="m_socket" type="hl">1</resource>
      <resource name="m_core" type="hl">2</resource>
      <resource name="m_thread" type="hl">2</resource>
      <resource name="np_load_avg" type="hl">2.175000</resource>
      <resource name="np_load_short" type="hl">2.455000</resource>
      <resource name="np_load_medium" type="hl">2.175000</resource>
      <resource name="np_load_long" type="hl">1.620000</resource>
      <resource name="slots" type="qc">0</resource>
      <resource name="qname" type="qf">all.q</resource>
      <resource name="hostname" type="qf">local1</resource>
      <resource name="tmpdir" type="qf">/run/gridburst/scratch</resource>
      <resource name="seq_no" type="qf">0</resource>
      <resource name="rerun" type="qf">0.000000</resource>
      <resource name="calendar" type="qf">NONE</resource>
      <resource name="s_rt" type="qf">infinity</resource>
      <resource name="h_rt" type="qf">infinity</resource>
      <resource name="s_cpu" type="qf">infinity</resource>
      <resource name="h_cpu" type="qf">infinity</resource>
      <resource name="s_fsize" type="qf">infinity</resource>
      <resource name="h_fsize" type="qf">infinity</resource>
      <resource name="s_data" type="qf">infinity</resource>
      <resource name="h_data" type="qf">infinity</resource>
      <resource name="s_stack" type="qf">infinity</resource>
      <resource name="h_stack" type="qf">infinity</resource>
      <resource name="s_core" type="qf">infinity</resource>
      <resource name="h_core" type="qf">infinity</resource>
      <resource name="s_rss" type="qf">infinity</resource>
      <resource name="h_rss" type="qf">infinity</resource>
      <resource name="s_vmem" type="qf">infinity</resource>
      <resource name="h_vmem" type="qf">infinity</resource>
      <resource name="min_cpu_interval" type="qf">00:05:00</resource>
      <job_list state="running">
        <JB_job_number>7</JB_job_number>
        <JAT_prio>0.60500</JAT_prio>
        <JAT_ntix>0.50000</JAT_ntix>
        <JB_nurg>1.00000</JB_nurg>
        <JB_urg>4001</JB_urg>
        <JB_rrcontr>4000</JB_rrcontr>
        <JB_wtcontr>1</JB_wtcontr>
        <JB_dlcontr>0</JB_dlcontr>
        <JB_name>running</JB_name>
        <JB_owner>root</JB_owner>
        <JB_project></JB_project>
        <JB_department>defaultdepartment</JB_department>
        <state>r</state>
        <JAT_start_time>2027-01-01T08:16:28.922258</JAT_start_time>
        <cpu_usage>0.00000</cpu_usage>
        <mem_usage>0.00000</mem_usage>
        <io_usage>0.00002</io_usage>
        <tickets>0</tickets>
        <JB_override_tickets>0</JB_override_tickets>
        <JB_jobshare>0</JB_jobshare>
        <otickets>0</otickets>
        <ftickets>0</ftickets>
        <stickets>0</stickets>
        <JAT_share>0.00000</JAT_share>
        <slots>4</slots>
        <full_job_name>running</full_job_name>
        <requested_pe name="smp">4</requested_pe>
        <granted_pe name="smp">4</granted_pe>
        <hard_request name="h_rt" resource_contribution="0.000000">900</hard_request>
      </job_list>
    </Queue-List>
  </queue_info>
  <job_info>
    <job_list state="pending">
      <JB_job_number>9</JB_job_number>
      <JAT_prio>0.60497</JAT_prio>
      <JAT_ntix>0.50000</JAT_ntix>
      <JB_nurg>0.99972</JB_nurg>
      <JB_urg>4001</JB_urg>
      <JB_rrcontr>4000</JB_rrcontr>
      <JB_wtcontr>1</JB_wtcontr>
      <JB_dlcontr>0</JB_dlcontr>
      <JB_name>scoped</JB_name>
      <JB_owner>root</JB_owner>
      <JB_project></JB_project>
      <JB_department>defaultdepartment</JB_department>
      <state>qw</state>
      <JAT_submission_time>2027-01-01T08:16:29.194269</JAT_submission_time>
      <tickets>0</tickets>
      <JB_override_tickets>0</JB_override_tickets>
      <JB_jobshare>0</JB_jobshare>
      <otickets>0</otickets>
      <ftickets>0</ftickets>
      <stickets>0</stickets>
      <JAT_share>0.00000</JAT_share>
      <slots>4</slots>
      <full_job_name>scoped</full_job_name>
      <requested_pe name="mpi">4-8</requested_pe>
      <hard_request name="h_rt" resource_contribution="0.000000">60</hard_request>
      <master_hard_request name="h_vmem" resource_contribution="0.000000">2G</master_hard_request>
      <slave_hard_request name="h_vmem" resource_contribution="0.000000">500G</slave_hard_request>
      <hard_req_queue>all.q</hard_req_queue>
    </job_list>
    <job_list state="pending">
      <JB_job_number>6</JB_job_number>
      <JAT_prio>0.55500</JAT_prio>
      <JAT_ntix>0.50000</JAT_ntix>
      <JB_nurg>0.00000</JB_nurg>
      <JB_urg>0</JB_urg>
      <JB_rrcontr>0</JB_rrcontr>
      <JB_wtcontr>0</JB_wtcontr>
      <JB_dlcontr>0</JB_dlcontr>
      <JB_name>broken</JB_name>
      <JB_owner>root</JB_owner>
      <JB_project></JB_project>
      <JB_department>defaultdepartment</JB_department>
      <state>Eqw</state>
      <JAT_submission_time>2027-01-01T08:16:21.665294</JAT_submission_time>
      <tickets>0</tickets>
      <JB_override_tickets>0</JB_override_tickets>
      <JB_jobshare>0</JB_jobshare>
      <otickets>0</otickets>
      <ftickets>0</ftickets>
      <stickets>0</stickets>
      <JAT_share>0.00000</JAT_share>
      <slots>1</slots>
      <full_job_name>broken</full_job_name>
    </job_list>
    <job_list state="pending">
      <JB_job_number>8</JB_job_number>
      <JAT_prio>0.50500</JAT_prio>
      <JAT_ntix>0.50000</JAT_ntix>
      <JB_nurg>0.00000</JB_nurg>
      <JB_urg>2001</JB_urg>
      <JB_rrcontr>2000</JB_rrcontr>
      <JB_wtcontr>1</JB_wtcontr>
      <JB_dlcontr>0</JB_dlcontr>
      <JB_name>wide</JB_name>
      <JB_owner>root</JB_owner>
      <JB_project></JB_project>
      <JB_department>defaultdepartment</JB_department>
      <state>qw</state>
      <JAT_submission_time>2027-01-01T08:16:29.147737</JAT_submission_time>
      <tickets>0</tickets>
      <JB_override_tickets>0</JB_override_tickets>
      <JB_jobshare>0</JB_jobshare>
      <otickets>0</otickets>
      <ftickets>0</ftickets>
      <stickets>0</stickets>
      <JAT_share>0.00000</JAT_share>
      <slots>2</slots>
      <tasks>1-6:1</tasks>
      <full_job_name>wide</full_job_name>
      <requested_pe name="smp">2</requested_pe>
      <hard_request name="h_rt" resource_contribution="0.000000">600</hard_request>
      <hard_request name="h_vmem" resource_contribution="0.000000">1G</hard_request>
    </job_list>
    <job_list state="pending">
      <JB_job_number>10</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JAT_ntix>0.00000</JAT_ntix>
      <JB_nurg>0.00000</JB_nurg>
      <JB_urg>0</JB_urg>
      <JB_rrcontr>0</JB_rrcontr>
      <JB_wtcontr>0</JB_wtcontr>
      <JB_dlcontr>0</JB_dlcontr>
      <JB_name>held</JB_name>
      <JB_owner>root</JB_owner>
      <JB_project></JB_project>
      <JB_department>defaultdepartment</JB_department>
      <state>hqw</state>
      <JAT_submission_time>2027-01-01T08:16:29.234033</JAT_submission_time>
      <tickets>0</tickets>
      <JB_override_tickets>0</JB_override_tickets>
      <JB_jobshare>0</JB_jobshare>
      <otickets>0</otickets>
      <ftickets>0</ftickets>
      <stickets>0</stickets>
      <JAT_share>0.00000</JAT_share>
      <slots>1</slots>
      <full_job_name>held</full_job_name>
      <predecessor_jobs_req>running</predecessor_jobs_req>
      <predecessor_jobs>7</predecessor_jobs>
    </job_list>
    <job_list state="pending">
      <JB_job_number>11</JB_job_number>
      <JAT_prio>0.00000</JAT_prio>
      <JAT_ntix>0.00000</JAT_ntix>
      <JB_nurg>0.00000</JB_nurg>
      <JB_urg>0</JB_urg>
      <JB_rrcontr>0</JB_rrcontr>
      <JB_wtcontr>0</JB_wtcontr>
      <JB_dlcontr>0</JB_dlcontr>
      <JB_name>later</JB_name>
      <JB_owner>root</JB_owner>
      <JB_project></JB_project>
      <JB_department>defaultdepartment</JB_department>
      <state>qw</state>
      <JAT_submission_time>2027-01-01T08:16:29.279217</JAT_submission_time>
      <tickets>0</tickets>
      <JB_override_tickets>0</JB_override_tickets>
      <JB_jobshare>0</JB_jobshare>
      <otickets>0</otickets>
      <ftickets>0</ftickets>
      <stickets>0</stickets>
      <JAT_share>0.00000</JAT_share>
      <slots>1</slots>
      <full_job_name>later</full_job_name>
    </job_list>
  </job_info>
</job_info>
