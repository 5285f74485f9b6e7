kernel_sources += files('cases.c', 'scheduler.c')
