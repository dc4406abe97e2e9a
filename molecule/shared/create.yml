---
- name: Create the simulated cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the simulator
      ansible.builtin.command:
        argv:
          - python
          - -m
          - simulator
          - "{{ lookup('env', 'SIMULATOR_COMMAND') }}"
          - molecule/cluster.yml
          - .build/molecule/{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
