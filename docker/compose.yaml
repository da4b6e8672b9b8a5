# Ray, MLflow and S3 on one machine. See docs/cluster.md.
name: jemsweep

x-image: &image
  image: jemsweep
  pull_policy: never  # ray-head builds it
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make-env.sh}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-env.sh}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-ray-environment: &ray-environment
  <<: *s3-client
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run docker/make-env.sh}

x-worker: &worker
  <<: *image
  environment: *ray-environment
  shm_size: 2gb
  stop_grace_period: 40s  # Ray 2.57 and newer drain the node for up to 30, in which its trials store a checkpoint
  restart: unless-stopped
  depends_on:
    ray-head: {condition: service_healthy}

x-patience: &patience
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 2m

services:
  ray-head:
    <<: *image
    pull_policy: build
    # Set RAY_VERSION or TORCH_INDEX where you run compose, to choose another Ray or build of torch.
    build: {context: .., dockerfile: docker/Dockerfile, args: [RAY_VERSION, TORCH_INDEX]}
    # No CPUs, so that no trial can take the driver down with it.
    command: >-
      ray start --block --head --port=6379 --dashboard-host=0.0.0.0 --num-cpus=0 --num-gpus=0
      --object-store-memory=1000000000
    environment:
      <<: *ray-environment
      JEMSWEEP_STORE: s3://jemsweep/sweeps
      MLFLOW_TRACKING_URI: http://mlflow:5000
      RAY_JOB_STOP_WAIT_TIME_S: "300"  # time to checkpoint; Ray's own is 3 seconds
    ports: ["127.0.0.1:8265:8265"]
    shm_size: 2gb
    restart: unless-stopped
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8265/api/gcs_healthz"]
    depends_on:
      bucket: {condition: service_completed_successfully}
      mlflow: {condition: service_started}  # training never waits for it

  ray-worker:
    <<: *worker
    # Left to itself, each worker would claim all of the host's cores.
    command: ray start --block --address=ray-head:6379 --num-cpus=${WORKER_CPUS:-2} --object-store-memory=1000000000
    deploy:
      replicas: ${WORKERS:-2}

  ray-gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: ray start --block --address=ray-head:6379 --object-store-memory=1000000000
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  mlflow:
    <<: *image
    command: >-
      mlflow server --host=0.0.0.0 --port=5000 --workers=2
      --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      --artifacts-destination=/home/jemsweep/artifacts
      --allowed-hosts=mlflow:5000,127.0.0.1:*,localhost:*
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env.sh}  # not in the URI, which `ps` shows
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"  # processes for features that jemsweep does not use
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/home/jemsweep/artifacts"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:5000/health"]
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      # Over TCP, since the server that sets up a new database answers on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]

  s3:
    image: chrislusf/seaweedfs:4.18
    # -disableHttp closes the filer's own pages, which ask for no key.
    command: >-
      mini -dir=/data -ip=127.0.0.1 -ip.bind=0.0.0.0 -s3.port=8333 -master.telemetry=false
      -disableHttp -webdav=false -admin.ui=false -s3.port.iceberg=0
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    restart: unless-stopped
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    <<: *image
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "jemsweep" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="jemsweep")
    environment: *s3-client
    depends_on:
      s3: {condition: service_healthy}

volumes:
  artifacts:
  postgres:
  s3:
