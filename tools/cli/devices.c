#include "options.h"
#include "terminal.h"

enum { MAX_DEVICE_COUNT = 256 };

static clmlp_status print_host_device(bool is_selected, clmlp_error *err)
{
    clmlp_device *host;
    CLMLP_TRY(clmlp_device_open("host", &host, err));
    print_device(clmlp_device_describe(host), is_selected ? " (selected)" : "");
    clmlp_device_destroy(host);
    return CLMLP_OK;
}

static clmlp_status run_devices_command(const options *o, clmlp_error *err)
{
    static clmlp_device_info devices[MAX_DEVICE_COUNT];
    size_t device_count;
    clmlp_device *selected = NULL;
    clmlp_status status = clmlp_device_list(devices, MAX_DEVICE_COUNT, &device_count, err);
    if (status == CLMLP_OK)
        status = clmlp_device_open(o->values[OPTION_DEVICE], &selected, err);
    size_t selected_index = selected ? clmlp_device_describe(selected)->index : MAX_DEVICE_COUNT;
    clmlp_device_destroy(selected);
    for (size_t i = 0; i < clmlp_min(device_count, MAX_DEVICE_COUNT); i++)
        print_device(&devices[i], selected_index == i ? " (selected)" : "");
    CLMLP_TRY(print_host_device(selected_index == SIZE_MAX, err));
    return status;
}

const command devices_command = {.name = "devices",
                                 .synopsis = "[OPTION]...",
                                 .summary =
                                     "List the OpenCL devices of every platform, and the host",
                                 .accepted_option_mask = OPTION_BIT(DEVICE),
                                 .run = run_devices_command};
