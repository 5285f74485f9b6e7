/* A client that check.sh builds outside the checkout. It sets the locale from the environment, to
 * test that the library is locale-independent. */
#include <clmlp/clmlp.h>
#include <locale.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    setlocale(LC_ALL, "");
    clmlp_error err;
    clmlp_device *device = NULL;
    clmlp_model *model = NULL;
    clmlp_net *net = NULL;
    float y;
    int failed = clmlp_device_open(NULL, &device, &err) ||
                 clmlp_model_load(argc > 1 ? argv[1] : "", NULL, &model, &err) ||
                 clmlp_model_add_activation(model, CLMLP_LEAKY_RELU, 0.25F, &err) ||
                 clmlp_net_create(device, model, NULL, &net, &err) ||
                 clmlp_net_run(net, (float[]){-1, -2}, &y, 1, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    else
        printf("%g\n", y);
    clmlp_net_destroy(net);
    clmlp_model_destroy(model);
    clmlp_device_destroy(device);
    return failed;
}
