/* Runs the suites named in argv, or all suites if there are no arguments. */
#include "support.h"

#include <stdio.h>
#include <sys/mman.h>

static int *skipped_count; /* shared with the process of each test */

void record_skipped_test(const char *test_name, const char *reason)
{
    printf("skipped %s: %s\n", test_name, reason);
    ++*skipped_count;
}

int main(int argc, char **argv)
{
    /* Most test kernels are compiled only once, so the program cache would only add overhead. */
    setenv("CLMLP_CACHE", "off", 0);
    skipped_count = mmap(NULL, sizeof *skipped_count, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (skipped_count == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }
    SRunner *runner = srunner_create(NULL);
#define SUITE(name) srunner_add_suite(runner, name##_suite());
    SUITES
    bool all_suites_ran = true;
    for (int i = argc > 1; i < argc; i++) {
        int previous_test_count = srunner_ntests_run(runner);
        srunner_run(runner, i ? argv[i] : NULL, NULL, i + 1 < argc ? CK_SILENT : CK_NORMAL);
        all_suites_ran &= srunner_ntests_run(runner) > previous_test_count;
    }
    int failure_count = srunner_ntests_failed(runner) + !all_suites_ran;
    printf("%d passed, %d failed, %d skipped\n",
           srunner_ntests_run(runner) - srunner_ntests_failed(runner) - *skipped_count,
           failure_count, *skipped_count);
    srunner_free(runner);
    return failure_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
