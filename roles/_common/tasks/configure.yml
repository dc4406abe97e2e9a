---
- name: Set the NPU network and the host tuning
  npuops.ascend._configure:
    plan: "{{ _ascend_plan.directory }}"
    root: "{{ ascend_root }}"
    timeout: "{{ ascend_tool_timeout }}"
  when: _ascend_plan.configures
  register: _ascend_configured
  ignore_errors: true
  ignore_unreachable: true
