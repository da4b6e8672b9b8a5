#!/usr/bin/env bash
# Runs a sweep on a Ray cluster made of the job's nodes, and requeues itself at the time limit.
# With jemsweep's environment active: sbatch cluster/slurm.sbatch SWEEP [KEY=VALUE...]. See docs/cluster.md.
#
#SBATCH --job-name=jemsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gres=gpu:1
#SBATCH --mem=32G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# B: tells this shell alone, so Ray's nodes live on while the trials checkpoint. USR2, because Tune takes USR1.
#SBATCH --signal=B:USR2@300
set -euo pipefail

start_wait=${JEMSWEEP_START_WAIT_S:-600}
stop_wait=${JEMSWEEP_STOP_WAIT_S:-240} # less than the signal's 300, or no time is left to requeue
max_requeues=${JEMSWEEP_MAX_REQUEUES:-50}

say() { echo "slurm.sbatch: $*" >&2; }
alive() { kill -0 "$1" 2>/dev/null; }

if (($# == 0)) || [[ -z ${SLURM_JOB_ID:-} ]]; then
    say "usage: sbatch cluster/slurm.sbatch SWEEP [KEY=VALUE...]"
    exit 2
fi
if ! command -v jemsweep >/dev/null; then
    say "jemsweep is not on the PATH. Activate its environment before sbatch."
    exit 2
fi

random() { od -An -v -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

head_address() {
    # A node's own name may resolve to loopback, which the others cannot reach.
    { getent ahostsv4 "$SLURMD_NODENAME" || true; hostname -I; } | awk '$1 !~ /^127\./ && !found++ { print $1 }'
}

scratch=${JEMSWEEP_SCRATCH:-/tmp}/jemsweep-$(random 4) # short, since Ray's sockets go below it
head_ip=${JEMSWEEP_HEAD_IP:-$(head_address)}
port=$((20000 + SLURM_JOB_ID % 6000 * 2)) # two for each job, since jobs may share a node
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")

export RAY_ADDRESS=$head_ip:$port RAY_AUTH_MODE=token RAY_AUTH_TOKEN=${RAY_AUTH_TOKEN:-$(random 32)}
export RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true ORT_DISABLE_TELEMETRY=1 DO_NOT_TRACK=true
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1} AWS_EC2_METADATA_DISABLED=${AWS_EC2_METADATA_DISABLED:-true}
export SLURM_EXPORT_ENV=ALL # srun passes these on, even after sbatch --export
# SQLite is unsafe on NFS. This database is thrown away: `jemsweep sync` and `ui` fill another from the store.
if [[ ${MLFLOW_TRACKING_URI:-sqlite:} == sqlite:* ]]; then
    export MLFLOW_TRACKING_URI=sqlite:///$scratch/mlflow.db
fi

steps=()

on_every_node() {
    timeout 60 srun --overlap --nodes="${#nodes[@]}" --ntasks="${#nodes[@]}" "$@"
}

# start_node NODE HOME [OPTION...]
start_node() {
    local node=$1 home=$2 cpus=${SLURM_CPUS_PER_TASK:-1}
    shift 2
    # Ray would size itself by the machine, not by the job. Port 0 is any free one.
    srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$cpus" env HOME="$home" \
        ray start --block --num-cpus="$cpus" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --object-store-memory=1000000000 \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 "$@" &
    steps+=($!)
}

start_head() {
    # Without this file in its home, a head asks the cloud metadata addresses who hosts it.
    # The links keep ~/.aws, ~/.cache and the like in reach of its trials.
    mkdir "$scratch/home"
    find "$HOME/" -mindepth 1 -maxdepth 1 -name '.*' -exec ln -s -t "$scratch/home" {} +
    echo 'provider: {type: local}' >"$scratch/home/ray_bootstrap_config.yaml"
    start_node "$SLURMD_NODENAME" "$scratch/home" --head --node-ip-address="$head_ip" --port="$port" \
        --ray-client-server-port=$((port + 1)) --include-dashboard=false --temp-dir="$scratch/ray"
}

wait_for_nodes() {
    local deadline=$((SECONDS + start_wait)) step
    local joined='import sys, ray; ray.init(); sys.exit(sum(n["Alive"] for n in ray.nodes()) < int(sys.argv[1]))'
    until [[ $signal ]] || timeout 45 python -c "$joined" "$1" >"$scratch/joining.log" 2>&1; do
        for step in "${steps[@]}"; do
            [[ $signal ]] || alive "$step" || give_up "a Ray node ended as it started."
        done
        ((SECONDS < deadline)) || give_up "Ray did not have $1 node(s) after $start_wait seconds."
        sleep 1 || true
    done
}

give_up() {
    say "$1"
    tail -n 5 "$scratch/joining.log" >&2
    exit 1
}

# Sets status. `wait` returns early for a signal, and an earlier signal would not wake it, so this polls.
run_driver() {
    jemsweep run "$@" &
    local driver=$! deadline
    while alive "$driver" && [[ -z $signal ]]; do sleep 0.2 || true; done
    if alive "$driver"; then
        say "got $signal; the trials have $stop_wait seconds to checkpoint."
        kill -TERM "$driver" 2>/dev/null || true
        deadline=$((SECONDS + stop_wait))
        while alive "$driver" && ((SECONDS < deadline)); do sleep 0.2 || true; done
        if alive "$driver"; then kill -KILL "$driver" || true; fi
    fi
    status=0
    wait "$driver" || status=$?
}

# Ends this job's steps and nothing else: other jobs may have Ray on the same nodes.
clean_up() {
    trap - EXIT
    if ((${#steps[@]})); then
        say "ending Ray's nodes, which srun will report as killed."
        kill -TERM "${steps[@]}" 2>/dev/null || true
        wait "${steps[@]}" || true
    fi
    on_every_node rm -rf "$scratch" || rm -rf "$scratch" # a cancelled job may start no step
}

signal=
status=130
trap 'signal=${signal:-USR2}' USR2
trap 'signal=TERM' TERM
trap clean_up EXIT

on_every_node mkdir -m 700 "$scratch"
start_head
wait_for_nodes 1
for node in "${nodes[@]}"; do
    [[ $signal || $node == "$SLURMD_NODENAME" ]] || start_node "$node" "$HOME" --address="$RAY_ADDRESS"
done
wait_for_nodes "${#nodes[@]}"
[[ $signal ]] || run_driver "$@"
clean_up

# Only for the time limit, and only if that cut the sweep short. After TERM, Slurm decides: it requeues a
# pre-empted job, and not a cancelled one.
if [[ $signal == USR2 ]] && ((status > 128)); then
    if ((${SLURM_RESTART_COUNT:-0} < max_requeues)); then
        say "requeueing."
        scontrol requeue "$SLURM_JOB_ID"
    else
        say "not requeued, after $max_requeues restarts. The same sbatch command goes on."
    fi
fi
exit "$status"
