---
argument_specs:
  main:
    short_description: Run the vendor's all-reduce test on a job
    description:
      - >-
        Runs CANN's C(all_reduce_test) through C(mpirun) from the job's first server, which needs SSH keys to the
        others, and reports the best bandwidth. It fails if any rank has a wrong result, or any size is missing.
      - >-
        Each rank runs in the job's C(env.sh), so bring the job up first. With several jobs, choose one with
        C(ascend_only_jobs).
    options:
      ascend_test_binary:
        description: The path of the vendor's all-reduce test, which you build on every server.
        type: str
        default: /usr/local/Ascend/ascend-toolkit/latest/tools/hccl_test/bin/all_reduce_test
      ascend_test_timeout:
        description: The seconds after which a run of the test (fp32 or int32) is killed, up to 3600.
        type: float
        default: 600
      ascend_test_floor:
        description: The bandwidth in GB/s that the fastest message size must reach; V(0) accepts any.
        type: float
        default: 0
      ascend_mpirun:
        description: >-
          The path of the C(mpirun) of MPICH or Open MPI. By default it is looked for in C(/usr/local/mpich/bin), on
          E(PATH), and in C(/usr/local/openmpi/bin).
        type: str
    examples: |
      - name: Demand 20 GB/s
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.hccl_test]
        vars:
          ascend_test_floor: 20
