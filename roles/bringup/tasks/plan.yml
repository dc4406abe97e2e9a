---
- name: Discover
  ansible.builtin.import_tasks: survey.yml

- name: Plan
  npuops.ascend._plan:
    parts: "{{ _ascend_parts }}"
  register: _ascend_plan
  run_once: true # noqa: run-once[task]
