---
# The fewest tasks that the usual way allows: no fact gathering, no validation, no directory to make.
- name: A script on each server, fetch, merge, copy
  hosts: ascend
  gather_facts: false
  tasks:
    - name: Write each server's own table
      ansible.builtin.script:
        cmd: one_server.py {{ ansible_host }} /etc/hccl-own.json
        executable: /usr/bin/python3
      changed_when: true

    - name: Fetch it
      ansible.builtin.fetch:
        src: /etc/hccl-own.json
        dest: "{{ directory }}/{{ inventory_hostname }}.json"
        flat: true

    - name: Merge the tables
      ansible.builtin.command:
        argv: "{{ [ansible_playbook_python, playbook_dir ~ '/merge.py'] + ansible_play_hosts_all }}"
        chdir: "{{ directory }}"
      delegate_to: localhost
      vars:
        ansible_become: false
      run_once: true # noqa: run-once[task]
      changed_when: true

    - name: Copy the result
      ansible.builtin.copy:
        src: "{{ directory }}/merged.json"
        dest: "{{ table }}"
        mode: "0640"
