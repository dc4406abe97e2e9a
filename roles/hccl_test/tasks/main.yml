---
- name: Test the all-reduce
  tags: [hccl_test]
  block:
    - name: Discover
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: discover}
      vars:
        _ascend_parts: [launch, hccl_test]

    - name: Plan the test
      npuops.ascend._plan_all_reduce:
      register: _ascend_run
      run_once: true # noqa: run-once[task]

    - name: Fail the servers that keep it from running
      npuops.ascend._result:
        plan: "{{ _ascend_run.directory }}"
        step: fail

    - name: Test from the job's first server
      when: inventory_hostname == _ascend_run.test.first | default('')
      block:
        - name: Run the all-reduce test
          npuops.ascend._all_reduce:
            root: "{{ ascend_root }}"
            directory: "{{ _ascend_run.test.directory }}"
            servers: "{{ _ascend_run.test.servers }}"
            binary: "{{ ascend_test_binary }}"
            timeout: "{{ ascend_test_timeout }}"
            floor: "{{ ascend_test_floor }}"
            mpirun: "{{ ascend_mpirun }}"
          register: _ascend_tested
      always:
        - name: Report
          npuops.ascend._report_tasks:
            registered: [_ascend_tested]
            lines: "{{ [_ascend_tested.msg] if _ascend_tested.summary is defined and _ascend_tested is not failed else [] }}"
