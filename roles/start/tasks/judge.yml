---
- name: Report
  npuops.ascend._judge_start:
    plan: "{{ _ascend_run.directory }}"
    output_dir: "{{ ascend_output_dir }}"
    wait: "{{ ascend_wait | string | lower }}"
    timeout: "{{ ascend_start_timeout }}"
  register: _ascend_round
  run_once: true # noqa: run-once[task]
