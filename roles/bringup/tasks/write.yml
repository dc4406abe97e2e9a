---
# Ansible starts a process for each host even to skip a task, so a task with nothing to do runs on one only.
- name: Write the jobs' files
  npuops.ascend._apply:
    plan: "{{ _ascend_plan.folder }}"
    root: "{{ ascend_root }}"
    config_dir: "{{ ascend_config_dir }}"
    backup: "{{ ascend_backup }}"
  register: _ascend_applied
  run_once: "{{ not _ascend_plan.writes | default(true) }}" # noqa: run-once[task]
  ignore_errors: true
  ignore_unreachable: true

- name: Read them back
  npuops.ascend._confirm:
    plan: "{{ _ascend_plan.folder }}"
  register: _ascend_confirmed
  run_once: "{{ not _ascend_plan.reads_back | default(true) }}" # noqa: run-once[task]
  ignore_errors: true
  ignore_unreachable: true
