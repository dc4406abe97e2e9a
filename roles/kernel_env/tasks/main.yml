---
# The role custom_operators depends on this one, and gives its own name: one workflow does both.
- name: Set up kernel builds
  # The operators are built with what this finds, so their tag selects it too, but does not skip it.
  tags: [kernel_env, "{{ ['custom_operators'] | difference(ansible_skip_tags) }}"]
  vars: {_ascend_workflow: kernel_build, _ascend_role: "{{ _ascend_kernel_role | default('kernel_env') }}"}
  ansible.builtin.import_role: {name: npuops.ascend._common, tasks_from: many_rounds}
