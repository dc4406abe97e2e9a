---
- name: Discover
  ansible.builtin.import_role:
    name: npuops.ascend.discover
    tasks_from: survey

- name: Plan the jobs
  npuops.ascend._plan:
  register: _ascend_plan
  run_once: true

- name: Write the jobs' files
  npuops.ascend._apply:
    plan: "{{ _ascend_plan.folder }}"
    root: "{{ ascend_root }}"
    config_dir: "{{ ascend_config_dir }}"
    backup: "{{ ascend_backup }}"
  register: _ascend_applied
  ignore_errors: true
  ignore_unreachable: true

- name: Report
  npuops.ascend._conclude:
    plan: "{{ _ascend_plan.folder }}"
    output_dir: "{{ ascend_output_dir }}"
  run_once: true
