#!/bin/bash
# The site's part of the image. It runs as root, in this folder, and a failing command fails the
# build. Every job can read what it leaves behind, so give it no secret.

# Software:
#   apt-get install --yes samtools
#   /opt/gridburst/bin/pip install pandas

# A Grid Engine of the site's own needs nothing here if nodes mount $SGE_ROOT. Otherwise:
#   tar -xzf sge.tar.gz -C /opt
#   ln -s /opt/sge/bin/lx-amd64/sge_execd /usr/local/bin/ # and Debian's is not installed
