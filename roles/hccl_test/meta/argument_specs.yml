---
argument_specs:
  main:
    short_description: Run the vendor's all-reduce test on a job
    description:
      - >-
        Runs in the job's C(env.sh), so bring the job up first. With several jobs, choose one with
        C(ascend_only_jobs).
    options:
      ascend_test_binary:
        description: The vendor's all-reduce test, built on every server.
        type: str
        default: /usr/local/Ascend/ascend-toolkit/latest/tools/hccl_test/bin/all_reduce_test
      ascend_test_timeout:
        description: The seconds after which the test is killed, up to 3600.
        type: float
        default: 600
      ascend_test_floor:
        description: The bandwidth in GB/s that the best size must reach; 0 for none.
        type: float
        default: 0
      ascend_mpirun:
        description: >-
          The path of MPICH's C(mpirun). By default it is looked for in C(/usr/local/mpich/bin) and on E(PATH).
        type: str
