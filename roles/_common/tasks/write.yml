---
# A server that fails here stays in the play, so that the report can read both results and name it.
- name: Write the jobs' files
  npuops.ascend._write_files:
    plan: "{{ _ascend_run.directory }}"
    root: "{{ ascend_root }}"
    config_dir: "{{ ascend_config_dir }}"
    backup: "{{ ascend_backup }}"
  register: _ascend_written
  ignore_errors: true
  ignore_unreachable: true

- name: Read them back
  npuops.ascend._verify_files:
    plan: "{{ _ascend_run.directory }}"
  register: _ascend_verified
  ignore_errors: true
  ignore_unreachable: true
