---
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.build/molecule/${MOLECULE_SCENARIO_NAME}/inventory.yml
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    verify: ../shared/verify.yml
    destroy: ../shared/destroy.yml
scenario:
  test_sequence:
    - destroy
    - create
    - check
    - verify ../shared/untouched.yml
    - converge
    - idempotence
    - verify
    - destroy
