#!/usr/bin/env bash
# Writes .env beside this file, with new secrets. Compose reads it, and so can a shell: . docker/.env
set -euo pipefail
file=$(dirname "$0")/.env

if [[ -e $file ]]; then
    echo "$file exists and was kept: the database goes on expecting the password in it." >&2
    exit 1
fi

random() { od -An -v -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }
token=$(random 32)
password=$(random 24)
access_key=$(random 10)
secret_key=$(random 20)

umask 077
cat >"$file" <<END
# For the stack. The S3 keys have their own names, since compose prefers a shell's variables to these.
export RAY_AUTH_TOKEN=$token
export POSTGRES_PASSWORD=$password
export S3_ACCESS_KEY=$access_key
export S3_SECRET_KEY=$secret_key

# For jemsweep on the host.
export RAY_AUTH_MODE=token
export JEMSWEEP_STORE=s3://jemsweep/sweeps
export AWS_ENDPOINT_URL=http://127.0.0.1:8333
export AWS_ACCESS_KEY_ID=$access_key
export AWS_SECRET_ACCESS_KEY=$secret_key
export MLFLOW_TRACKING_URI=http://127.0.0.1:5000
END
echo "Wrote $file"
