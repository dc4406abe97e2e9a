---
- name: Set the NPU network and the host tuning
  npuops.ascend._configure:
    plan: "{{ _ascend_plan.directory }}"
    root: "{{ ascend_root }}"
    timeout: "{{ ascend_tool_timeout }}"
  register: _ascend_configured
  ignore_errors: true
  ignore_unreachable: true

- name: Hold back the jobs whose network failed
  npuops.ascend._withhold:
    plan: "{{ _ascend_plan.directory }}"
  run_once: true # noqa: run-once[task]
