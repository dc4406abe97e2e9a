---
- name: Verify that check mode wrote nothing
  hosts: ascend
  gather_facts: false
  tasks:
    - name: Look for the configuration directory
      ansible.builtin.stat:
        path: "{{ ascend_root | default('') }}/etc/npuops"
      register: directory

    - name: Neither the server nor the controller has one
      ansible.builtin.assert:
        that:
          - not directory.stat.exists
          - ascend_output_dir is not exists
        quiet: true
