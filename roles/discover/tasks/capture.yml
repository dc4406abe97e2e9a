---
# A server that fails here stays in the play, so that the last task can name it.
- name: Record the servers' answers
  npuops.ascend._capture:
    root: "{{ ascend_root }}"
    timeout: "{{ ascend_tool_timeout }}"
    survey:
      host_ip: "{{ ascend_host_ip }}"
      config_dir: "{{ ascend_config_dir }}"
  register: _ascend_capture
  ignore_errors: true
  ignore_unreachable: true
