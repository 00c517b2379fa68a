#!/usr/bin/env bash
# Joins the shards in OUT into OUT/merged. Fails if one is missing, unfinished or has errors.
#SBATCH --job-name=mulligan-merge
#SBATCH --mem=2G
#SBATCH --time=00:30:00
#SBATCH --requeue
exec mulligan merge "$1"/shard-* --out "$1/merged"
