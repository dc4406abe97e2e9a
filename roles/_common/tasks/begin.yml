---
- name: Read the inventory
  npuops.ascend._advance:
    workflow: "{{ _ascend_workflow }}"
    role: "{{ _ascend_role }}"
  register: _ascend_run
  run_once: true # noqa: run-once[task]
