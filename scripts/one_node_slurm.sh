#!/usr/bin/env bash
# Run a command beside a throwaway Slurm cluster of one node, to test the Slurm launcher:
#
#     scripts/one_node_slurm.sh fgnn run +sweeps=quickstart hydra/launcher=submitit_slurm
#
# It needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. The cluster and
# the command have a private network, so download any data first. The exit status is the command's.
set -euo pipefail

fail() { echo "$0: $*" >&2; exit 2; }

if [ "${1-}" != --inside ]; then
  [ $# -gt 0 ] || fail "give the command to run, as in: $0 sinfo"
  for program in unshare ip mungekey munged slurmctld slurmd sbatch; do
    command -v "$program" > /dev/null ||
      fail "$program is missing. Install slurmctld, slurmd, slurm-client, munge and iproute2."
  done
  [ "$EUID" = 0 ] || fail "Slurm's daemons and the private network need root."
  folder=$(mktemp -d /tmp/slurm.XXXXXX)  # short, as a socket's path must be
  trap 'rm -rf "$folder"' EXIT
  # In a process namespace of their own, the daemons and all jobs end with the command.
  unshare --net --uts --pid --mount-proc --fork --kill-child "$0" --inside "$folder" "$@"
  exit
fi

folder=$2
shift 2
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with only 127.0.0.1, Slurm resolves no name

chmod 755 "$folder"
mkdir "$folder/state" "$folder/spool"
export SLURM_CONF=$folder/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(getconf _NPROCESSORS_ONLN)
PartitionName=main Nodes=localhost Default=YES State=UP
CONF

mungekey --create --keyfile="$folder/munge.key"
munged --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
  --pid-file="$folder/munged.pid" --log-file="$folder/munged.log" --seed-file="$folder/munged.seed"
slurmctld
slurmd

until [ "$(sinfo --noheader --format=%T)" = idle ]; do
  if [ "$SECONDS" -ge 60 ]; then
    cat "$folder"/slurm*.log >&2
    fail "the node did not come up in a minute. Its logs are above."
  fi
  sleep 0.2
done

"$@"
