---
- name: The least that Ansible can do on every server
  hosts: ascend
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:
