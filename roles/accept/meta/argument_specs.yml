---
argument_specs:
  main:
    short_description: Find slow or faulty servers with collective tests
    description:
      - >-
        Runs CANN's C(all_reduce_test) in every server alone, and then in pairs, in five rounds at most. It names the
        servers that are slow, compute wrongly, fail or hang, and then measures every RoCE port. What it could not
        test or compare is an error.
      - >-
        It needs no bring-up, and refuses a server whose NPUs are in use. Every server needs MPICH or Open MPI, the
        test, and SSH keys to the others.
      - >-
        The report goes to C(acceptance.html) and C(acceptance.json) in C(ascend_output_dir) on the controller.
    options:
      ascend_test_binary:
        description: The path of the vendor's all-reduce test, which you build on every server.
        type: str
        default: /usr/local/Ascend/ascend-toolkit/latest/tools/hccl_test/bin/all_reduce_test
      ascend_test_timeout:
        description: The seconds after which one run of the test is killed on all its servers, up to 3600.
        type: float
        default: 600
      ascend_test_floor:
        description: >-
          The bandwidth in GB/s that every test must reach, alone and in pairs. It may differ by host. With V(0),
          servers are only compared with each other, which needs three of a kind.
        type: float
        default: 0
      ascend_mpirun:
        description: >-
          The path of the C(mpirun) of MPICH or Open MPI. By default it is looked for in C(/usr/local/mpich/bin), on
          E(PATH), and in C(/usr/local/openmpi/bin).
        type: str
    examples: |
      - name: Accept a cluster in which every pair must reach 20 GB/s
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.accept]
        vars:
          ascend_test_floor: 20
