---
- name: Write the jobs' files
  npuops.ascend._apply:
    plan: "{{ _ascend_plan.directory }}"
    root: "{{ ascend_root }}"
    config_dir: "{{ ascend_config_dir }}"
    backup: "{{ ascend_backup }}"
  register: _ascend_applied
  ignore_errors: true
  ignore_unreachable: true

- name: Read them back
  npuops.ascend._confirm:
    plan: "{{ _ascend_plan.directory }}"
  register: _ascend_confirmed
  ignore_errors: true
  ignore_unreachable: true
