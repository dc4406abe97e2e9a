---
- name: Verify the rank table
  hosts: ascend
  gather_facts: false
  vars:
    table_path: /etc/npuops/default/hccl.json
    copy_path: "{{ ascend_output_dir }}/default/hccl.json"
    table: "{{ lookup('file', copy_path) | from_json }}"
    devices: "{{ table.server_list | map(attribute='device') | flatten }}"
  roles:
    - npuops.ascend.discover
  tasks:
    - name: Learn who logs in
      ansible.builtin.command: id -u
      vars:
        ansible_become: false
      changed_when: false
      register: login

    - name: Look at the server's table
      ansible.builtin.stat:
        path: "{{ ascend_root.rstrip('/') }}{{ table_path }}"
      register: file

    - name: Hold it against the server's hardware
      npuops.ascend.rank_table_info:
        path: "{{ table_path }}"
        root: "{{ ascend_root }}"
        owner: "{{ login.stdout }}"
        facts: "{{ ansible_facts.ascend }}"
      register: checked

    - name: Every server has the controller's table, and it is right
      ansible.builtin.assert:
        that:
          - file.stat.checksum == lookup('file', copy_path, rstrip=false) | hash('sha1')
          - file.stat.mode == '0640'
          - file.stat.uid == login.stdout | int
          - ansible_user is not defined or file.stat.uid != 0
          - checked.findings == []
          - table.version == '1.2'
          - table.server_list | map(attribute='server_id') == ['10.0.0.11', '10.0.0.13', '10.0.0.12']
          - table.super_pod_list | map(attribute='super_pod_id') == ['7', '2']
          - devices | map(attribute='rank_id') | map('int') == range(48) | list
          - devices[26].device_id == '10'
          - devices[26].device_ip == '10.20.3.11'
          - devices[26].super_device_id == '5505034'
        quiet: true
