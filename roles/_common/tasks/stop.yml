---
- name: Stop the jobs
  npuops.ascend._runs:
    step: stop
    plan: "{{ _ascend_run.directory }}"
    root: "{{ ascend_root }}"
    log_dir: "{{ ascend_log_dir }}"
    grace: "{{ ascend_stop_timeout }}"
