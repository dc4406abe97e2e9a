---
- name: Plan the model
  tags: [plan_model]
  vars: {_ascend_workflow: plan_model, _ascend_role: plan_model}
  block:
    - name: Begin
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: begin}

    # The first round may be for the host that has the model, which need not be in the play.
    - name: Read the model
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: round}
      delegate_to: "{{ _ascend_run.via | default(inventory_hostname, true) }}"

    - name: Discover the servers
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: round}

    - name: End
      ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: end}
