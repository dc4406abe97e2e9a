---
- name: Verify the rank table
  hosts: node1,node2,node3
  gather_facts: false
  vars:
    table_path: /etc/npuops/train/hccl.json
    copy_path: "{{ ascend_output_dir }}/train/hccl.json"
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
          - devices | map(attribute='rank_id') | map('int') == range(36) | list
          - devices[22].device_id == '10'
          - devices[22].device_ip == '10.20.3.11'
          - devices[22].super_device_id == '5505034'
        quiet: true

- name: Verify the jobs that share a server
  hosts: node1,node4
  gather_facts: false
  vars:
    expected:
      node1:
        - {job: train, file: cpu_binding.json, holds: '"cpus": "190-199"'}
        - {job: side, file: cpu_binding.json, holds: '"cpus": "240-249"'}
        - {job: side, file: ge_options.json, holds: '"8589934592:2097152,2147483648"'}
        - {job: side, file: env.sh, holds: MASTER_PORT=29512}
      node4:
        - {job: left, file: cpu_binding.json, holds: '"cpus": "144-149"'}
        - {job: right, file: cpu_binding.json, holds: '"cpus": "150-155"'}
        - {job: left, file: ge_options.json, holds: '"4294967296"'}
        - {job: right, file: hccl.json, holds: '"device_ip": "10.40.0.5"'}
  tasks:
    - name: Each file holds its job's share
      ansible.builtin.slurp:
        src: "{{ ascend_root | default('') }}/etc/npuops/{{ item.job }}/{{ item.file }}"
      loop: "{{ expected[inventory_hostname] }}"
      register: file
      failed_when: item.holds not in file.content | default('') | b64decode

- name: The cluster passes its check
  ansible.builtin.import_playbook: npuops.ascend.check
