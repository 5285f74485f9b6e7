!> Tests copying and destroying handles, and their use by threads.
module handle_cases
    use, intrinsic :: iso_fortran_env, only: int64, real64
    use omp_lib, only: omp_get_num_threads
    use clmlp, only: CLMLP_ERROR_ARGUMENT, CLMLP_OK, clmlp_net
    use support, only: FLOAT64_TOLERANCE, INPUT_WIDTH, OUTPUT_WIDTH, assert_close, assert_error, &
        assert_true, compute_outputs, generate_inputs, get_nan
    implicit none
    private
    public :: check_copies, check_threads, check_shared_net

    integer, parameter :: THREAD_COUNT = 4

    type :: net_container
        type(clmlp_net) :: net
    end type net_container

contains

    function load_test_net() result(net)
        type(clmlp_net) :: net

        call net%load("float64.onnx")
    end function load_test_net

    subroutine assert_net_matches_reference(net, description)
        type(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: description
        real(real64) :: x(INPUT_WIDTH, 2), y(OUTPUT_WIDTH, 2)

        x = generate_inputs(2)
        y = get_nan()
        call net%run(x, y)
        call assert_close([y], [compute_outputs(x)], FLOAT64_TOLERANCE, description)
    end subroutine assert_net_matches_reference

    subroutine assert_all_calls_rejected(net, expected_text)
        type(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: expected_text
        type(clmlp_net) :: new_net
        real(real64) :: x(INPUT_WIDTH, 1), y(OUTPUT_WIDTH, 1), z(INPUT_WIDTH, OUTPUT_WIDTH, 1)
        character(len=100) :: errmsg(13)
        integer :: stat(13), i

        x = 0
        call net%run(x, y, stat(1), errmsg(1))
        call net%run(x(:, 1), y(:, 1), stat(2), errmsg(2))
        call net%run_jacobian(x, y, z, stat(3), errmsg(3))
        call net%run_vjp(x, x(2:, :), y, z(:, 1, :), stat(4), errmsg(4))
        call net%clone(new_net, stat(5), errmsg(5))
        call net%create_jacobian(new_net, stat=stat(6), errmsg=errmsg(6))
        call net%create_vjp(new_net, stat=stat(7), errmsg=errmsg(7))
        call net%get_ports(stat=stat(8), errmsg=errmsg(8))
        call net%prepare(1, 1, stat(9), errmsg(9))
        call net%set_random_state(0_int64, 0_int64, stat(10), errmsg(10))
        call net%set_input("x", x, stat(11), errmsg(11))
        call net%run(stat(12), errmsg(12))
        call net%get_output("y", y, stat(13), errmsg(13))
        do i = 1, size(stat)
            call assert_error(stat(i), errmsg(i), CLMLP_ERROR_ARGUMENT, expected_text)
        end do
        call assert_true(.not. (net%is_loaded() .or. new_net%is_loaded()), "is_loaded is false")
    end subroutine assert_all_calls_rejected

    subroutine check_copies()
        type(clmlp_net) :: net, copy, clones(2)
        type(net_container), allocatable :: containers(:), copied_containers(:)

        call assert_all_calls_rejected(net, "not loaded")
        call net%destroy()
        net = load_test_net()
        call assert_net_matches_reference(net, "a function's result")
        allocate (containers(1))
        containers(1)%net = net
        containers = [containers, net_container(net)]
        allocate (copied_containers(2), source=containers)
        deallocate (containers)
        copy = copied_containers(2)%net
        deallocate (copied_containers)
        call assert_net_matches_reference(copy, "a copy that outlives other copies")

        call net%clone(clones(1))
        call clones(1)%clone(clones(2))
        call net%destroy()
        call assert_all_calls_rejected(net, "not loaded")
        call assert_all_calls_rejected(copy, "destroyed through a copy")
        call assert_net_matches_reference(clones(2), "a clone that outlives its source")

        ! The new net reuses the state that `copy` refers to.
        net = load_test_net()
        call assert_all_calls_rejected(copy, "destroyed through a copy")
        call copy%destroy()
        call assert_net_matches_reference(net, "a net after the destruction of an invalid copy")
        call net%destroy()
        call clones%destroy()
        call assert_true(.not. any(clones%is_loaded()), "an array of nets is destroyed")
    end subroutine check_copies

    !> Threads create, run and destroy clones concurrently, and report errors concurrently.
    subroutine check_threads()
        integer, parameter :: ROW_COUNT = 2000
        type(clmlp_net) :: net, clone
        real(real64) :: x(INPUT_WIDTH, ROW_COUNT), y(ROW_COUNT, OUTPUT_WIDTH)
        character(len=200) :: errmsg, expected_text
        integer :: row, stat

        net = load_test_net()
        x = generate_inputs(ROW_COUNT)
        y = get_nan()
        !$omp parallel do num_threads(THREAD_COUNT) private(clone, stat, errmsg, expected_text)
        do row = 1, ROW_COUNT
            call assert_true(omp_get_num_threads() == THREAD_COUNT, "the number of threads")
            call net%clone(clone)
            call clone%run(x(:, :row), y(:OUTPUT_WIDTH, :0), stat, errmsg)
            write (expected_text, "(a, i0, a)") "expected (features, rows) = (2, ", row, ")"
            call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, trim(expected_text))
            call clone%run(x(:, row), y(row, :))
            call clone%destroy()
        end do
        !$omp end parallel do
        call assert_close([transpose(y)], [compute_outputs(x)], FLOAT64_TOLERANCE, "threads")
        call net%destroy()
    end subroutine check_threads

    !> The threads loop until one of them detects the misuse. test_fortran.py has the timeout.
    subroutine check_shared_net()
        integer, parameter :: ROW_COUNT = 1000
        type(clmlp_net) :: net
        real(real64) :: x(INPUT_WIDTH, ROW_COUNT), y(OUTPUT_WIDTH, ROW_COUNT)
        character(len=200) :: errmsg
        integer :: stat, error_count, observed_error_count

        net = load_test_net()
        call net%prepare(1, ROW_COUNT)
        x = generate_inputs(ROW_COUNT)
        error_count = 0
        !$omp parallel num_threads(2) firstprivate(net) &
        !$omp private(y, stat, errmsg, observed_error_count)
        observed_error_count = 0
        do while (observed_error_count == 0)
            call net%run(x, y, stat, errmsg)
            if (stat /= CLMLP_OK) then
                call assert_error(stat, errmsg, CLMLP_ERROR_ARGUMENT, "another thread is running")
                !$omp atomic update
                error_count = error_count + 1
            end if
            !$omp atomic read
            observed_error_count = error_count
        end do
        !$omp end parallel
        call assert_net_matches_reference(net, "a net after its concurrent use was rejected")
        call net%destroy()
    end subroutine check_shared_net
end module handle_cases
