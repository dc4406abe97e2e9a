---
- name: Set ascend_result
  npuops.ascend._result:
    plan: "{{ _ascend_run.directory }}"
    step: set_fact

- name: Fail the servers that have errors
  npuops.ascend._result:
    plan: "{{ _ascend_run.directory }}"
    step: fail
