---
- name: Stop the simulated cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: End the simulator's processes
      ansible.builtin.command:
        argv: [python, -m, simulator, stop, ".build/molecule/{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}"]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
