---
- name: Stop the jobs
  tags: [stop]
  block:
    - name: Choose the jobs
      npuops.ascend._plan_stop:
        grace: "{{ ascend_stop_timeout }}"
      register: _ascend_run
      run_once: true # noqa: run-once[task]

    - name: Stop them
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: stop}

    - name: Report
      npuops.ascend._report_runs:
        plan: "{{ _ascend_run.directory }}"
        output_dir: "{{ ascend_output_dir }}"
      run_once: true # noqa: run-once[task]

    - name: Fail the servers that have errors
      npuops.ascend._result:
        plan: "{{ _ascend_run.directory }}"
        step: fail
