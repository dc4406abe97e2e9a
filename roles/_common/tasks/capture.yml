---
- name: Check the variables' names
  npuops.ascend._check_variables:
  run_once: true # noqa: run-once[task]

# A server that fails here stays in the play, so that the last task can name it.
- name: Record the servers' answers
  npuops.ascend._capture:
    root: "{{ ascend_root }}"
    timeout: "{{ ascend_tool_timeout }}"
    request:
      host_ip: "{{ ascend_host_ip }}"
      config_dir: "{{ ascend_config_dir }}"
  register: _ascend_capture
  ignore_errors: true
  ignore_unreachable: true

- name: Write the archive
  npuops.ascend._capture_archive:
    output_dir: "{{ ascend_output_dir }}"
  run_once: true # noqa: run-once[task]
