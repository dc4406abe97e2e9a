---
- name: Discover
  ansible.builtin.import_role:
    name: npuops.ascend.bringup
    tasks_from: survey
  vars:
    _ascend_parts: [launch, hccl_test]

- name: Plan the test
  npuops.ascend._plan_test:
  register: _ascend_test
  run_once: true # noqa: run-once[task]

- name: Test from the job's first server
  when: inventory_hostname == _ascend_test.first
  block:
    - name: Run the all-reduce test
      npuops.ascend._all_reduce:
        root: "{{ ascend_root }}"
        directory: "{{ _ascend_test.directory }}"
        addresses: "{{ _ascend_test.addresses }}"
        npus: "{{ _ascend_test.npus }}"
        binary: "{{ ascend_test_binary }}"
        timeout: "{{ ascend_test_timeout }}"
        floor: "{{ ascend_test_floor }}"
        mpirun: "{{ ascend_mpirun }}"
      register: _ascend_tested

    - name: Report
      ansible.builtin.debug:
        msg: "{{ _ascend_tested.msg }}"
