---
- name: Discover
  ansible.builtin.import_tasks: discover.yml

- name: Plan
  npuops.ascend._plan:
    parts: "{{ _ascend_parts }}"
    fail_on: "{{ ascend_fail_on }}"
  register: _ascend_run
  run_once: true # noqa: run-once[task]
