kernel_sources += files('estimate.c', 'loop_count.c', 'match.c', 'schedule.c', 'source.c')
