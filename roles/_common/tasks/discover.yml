---
# A server that fails here stays in the play, so that the plan can refuse its jobs by name.
- name: Discover the servers
  npuops.ascend._discover:
    root: "{{ ascend_root }}"
    host_ip: "{{ ascend_host_ip }}"
    timeout: "{{ ascend_tool_timeout }}"
    config_dir: "{{ ascend_config_dir }}"
    log_dir: "{{ ascend_log_dir }}"
    parts: "{{ _ascend_parts }}"
    inspect: "{{ _ascend_inspect | default(false) }}"
    ask_tls: "{{ _ascend_ask_tls | default(false) }}"
  register: _ascend_discovery
  ignore_errors: true
  ignore_unreachable: true
