# Deploys ownbench's flows to the work pool `ownbench`, which may be a process pool or a Docker pool.
# `ownbench serve` does all of this on one machine; docs/guides/deploy.md has the steps for a server of your own.
name: ownbench

# Nothing is fetched: the worker, or its image, has ownbench installed.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "."

definitions:
  pool: &pool
    name: ownbench
    # Only a Docker pool reads these. Put no key here: Prefect would store it.
    job_variables:
      image: ownbench:local
      image_pull_policy: Never
      network_mode: host
      auto_remove: true
      volumes:
        - "{{ $OWNBENCH_WORKSPACE }}:{{ $OWNBENCH_WORKSPACE }}"
        - /var/run/docker.sock:/var/run/docker.sock
        - "{{ $HOME }}/.config/ownbench:/run/ownbench:ro"

deployments:
  - name: build
    entrypoint: ownbench.flows.build:build_tasks
    work_pool: *pool
    concurrency_limit: 1
    parameters:
      workspace: "{{ $OWNBENCH_WORKSPACE }}"
      request: {}

  - name: run
    entrypoint: ownbench.flows.run:run_trials
    work_pool: *pool
    concurrency_limit: 1
    parameters:
      workspace: "{{ $OWNBENCH_WORKSPACE }}"
      request: {}

  - name: nightly
    entrypoint: ownbench.flows.nightly:nightly
    work_pool: *pool
    # Nights that were missed, or that fall due while one still runs, are dropped and not queued.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    parameters:
      workspace: "{{ $OWNBENCH_WORKSPACE }}"
      request: {}
    schedules:
      - slug: nightly
        cron: 0 2 * * *
        timezone: UTC
