#!/bin/sh
# An ordinary Grid Engine array job: six tasks, which is more than the sandbox has local slots for.
#$ -N hello -cwd -j y
#$ -t 1-6 -l h_rt=60
sleep 15
echo "Task $SGE_TASK_ID ran on $(hostname)"
