---
- name: Show the state of the jobs
  tags: [status]
  block:
    # A server that fails here stays in the play, and reads as unknown.
    - name: Ask the servers
      npuops.ascend._runs:
        step: read
        root: "{{ ascend_root }}"
        log_dir: "{{ ascend_log_dir }}"
      register: _ascend_runs
      ignore_errors: true
      ignore_unreachable: true

    - name: Report
      npuops.ascend._report_runs:
        output_dir: "{{ ascend_output_dir }}"
      run_once: true # noqa: run-once[task]
