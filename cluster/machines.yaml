# Ray's launcher, for machines that you reach by SSH. See docs/cluster.md.
# From the repository's root: ray up cluster/machines.yaml
cluster_name: jemsweep

provider:
  type: local
  head_ip: head.example.org  # yours, by name or address
  worker_ips: [gpu1.example.org, gpu2.example.org]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/jemsweep  # a key for this alone: Ray copies it to the head, which sets up the workers

# Only what the package is built from, so that no image or sweep is copied.
file_mounts:
  ~/.jemsweep/source/pyproject.toml: pyproject.toml
  ~/.jemsweep/source/README.md: README.md
  ~/.jemsweep/source/orchestrator: orchestrator
  ~/.jemsweep/source/search_spaces: search_spaces
  ~/.jemsweep/source/trainables: trainables
  ~/.jemsweep/source/jemsweep: jemsweep
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - test -r ~/.jemsweep/env || { echo "Write ~/.jemsweep/env on this machine first." >&2; exit 1; }
  - python3 -m venv ~/.jemsweep/venv
  # Name the Ray with which you run `ray up`, from 2.55 on.
  - ~/.jemsweep/venv/bin/pip install --quiet "$HOME/.jemsweep/source[backbones]" "ray[default]==2.61.0"
  # `ray down` and `ray exec` look for Ray in a shell that has read this file.
  - grep -qs jemsweep/venv ~/.bashrc || printf '\n. ~/.jemsweep/venv/bin/activate\n' >> ~/.bashrc

# The launcher's own start commands first end every Ray process of the machine. These do not.
# The dashboard stays on the head's loopback; `ray dashboard` makes a tunnel to it.
# Ray 2.61 sends your RAY_AUTH_TOKEN to each machine. With an older one, write it into ~/.jemsweep/env.
head_start_ray_commands:
  - >-
    . ~/.jemsweep/venv/bin/activate && set -a && . ~/.jemsweep/env && set +a &&
    RAY_AUTH_MODE=token RAY_JOB_STOP_WAIT_TIME_S=300 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - >-
    . ~/.jemsweep/venv/bin/activate && set -a && . ~/.jemsweep/env && set +a &&
    RAY_AUTH_MODE=token ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats
