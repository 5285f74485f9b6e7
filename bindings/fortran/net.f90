!> Runs feedforward networks from Fortran. docs/fortran.md is the manual.
!>
!> A procedure that can fail takes the optional arguments `stat` and `errmsg`. `stat` receives
!> CLMLP_OK, which is 0, or a CLMLP_ERROR constant. `errmsg` is assigned only on failure. Without
!> `stat`, a failure prints its message and terminates the program.
!>
!> Compile this source with OpenMP if several threads create or destroy nets.
module clmlp
    use, intrinsic :: iso_c_binding, only: c_int, c_loc, c_ptr, c_size_t
    use, intrinsic :: iso_fortran_env, only: int64, real32, real64
    use clmlp_arrays, only: array_view, wrap_array
    use clmlp_c_api, only: CLMLP_ERROR_ARGUMENT, CLMLP_ERROR_FORMAT, CLMLP_ERROR_IO, &
        CLMLP_ERROR_LIMIT, CLMLP_ERROR_MEMORY, CLMLP_ERROR_NO_DEVICE, CLMLP_ERROR_OPENCL, &
        CLMLP_ERROR_UNSUPPORTED, CLMLP_FLOAT32, CLMLP_FLOAT64, CLMLP_OK, c_error, c_net_prepare, &
        c_net_run_arrays, c_net_set_random_state, c_random_state
    use clmlp_construction, only: clone_instance, differentiate_instance, load_instance
    use clmlp_errors, only: reject_argument, report_status
    use clmlp_execution, only: run_on_arrays, run_on_stored_inputs
    use clmlp_instances, only: JACOBIAN_DERIVATIVE, VJP_DERIVATIVE, destroy_instance, net_instance
    use clmlp_ports, only: clmlp_port, describe_ports, find_port, read_output, store_input
    use clmlp_strings, only: format_integer
    implicit none
    private
    public :: clmlp_net, clmlp_port
    public :: CLMLP_OK, CLMLP_ERROR_ARGUMENT, CLMLP_ERROR_MEMORY, CLMLP_ERROR_IO, &
        CLMLP_ERROR_FORMAT, CLMLP_ERROR_UNSUPPORTED, CLMLP_ERROR_LIMIT, CLMLP_ERROR_NO_DEVICE, &
        CLMLP_ERROR_OPENCL

    !> A handle to a model on a device. Copies refer to the same net, which exists until one of them
    !> is destroyed. One thread at a time may run a net, so give each thread a clone.
    type :: clmlp_net
        private
        type(net_instance), pointer :: instance => null()
        integer(int64) :: generation = 0
    contains
        procedure :: load => load_net
        procedure :: clone => clone_net
        procedure :: create_jacobian
        procedure :: create_vjp
        procedure :: destroy => destroy_net
        procedure :: is_loaded
        procedure :: get_ports
        procedure :: prepare => prepare_net
        procedure :: set_random_state
        procedure, private :: run_row_real32, run_row_real64
        procedure, private :: run_batch_real32, run_batch_real64, run_stored_inputs
        generic :: run => run_row_real32, run_row_real64, &
            run_batch_real32, run_batch_real64, run_stored_inputs
        procedure, private :: run_jacobian_row_real32, run_jacobian_row_real64
        procedure, private :: run_jacobian_batch_real32, run_jacobian_batch_real64
        generic :: run_jacobian => run_jacobian_row_real32, run_jacobian_row_real64, &
            run_jacobian_batch_real32, run_jacobian_batch_real64
        procedure, private :: run_vjp_row_real32, run_vjp_row_real64
        procedure, private :: run_vjp_batch_real32, run_vjp_batch_real64
        generic :: run_vjp => run_vjp_row_real32, run_vjp_row_real64, &
            run_vjp_batch_real32, run_vjp_batch_real64
        procedure, private :: set_input_row_real32, set_input_row_real64
        procedure, private :: set_input_batch_real32, set_input_batch_real64
        generic :: set_input => set_input_row_real32, set_input_row_real64, &
            set_input_batch_real32, set_input_batch_real64
        procedure, private :: get_output_row_real32, get_output_row_real64
        procedure, private :: get_output_batch_real32, get_output_batch_real64
        generic :: get_output => get_output_row_real32, get_output_row_real64, &
            get_output_batch_real32, get_output_batch_real64
    end type clmlp_net

    character(len=*), parameter :: CONCURRENT_USE_MESSAGE = "another thread is running this "// &
        "net. Give each thread a net from clone: assignment and firstprivate copy only the handle"

contains

    !> Loads an ONNX or safetensors file. Trailing blanks are ignored in every string.
    subroutine load_net(net, path, device, precision, thread_count, outputs, layers, stat, errmsg)
        class(clmlp_net), intent(out) :: net
        character(len=*), intent(in) :: path
        !> A selector of clmlp_device_open. The default is CLMLP_DEVICE, or else "host".
        character(len=*), intent(in), optional :: device
        !> The kind in which the net computes, real32 or real64. The default is the model's.
        integer, intent(in), optional :: precision
        !> The maximum number of threads that share a large batch on the host.
        integer, intent(in), optional :: thread_count
        !> As in clmlp_load_options.
        character(len=*), intent(in), optional :: outputs(:), layers
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        error%status = CLMLP_OK
        call load_instance(path, device, precision, thread_count, outputs, layers, net%instance, &
            error)
        call finish_creation(net, error, stat, errmsg)
    end subroutine load_net

    !> Creates a net for another thread, which shares the packed weights. Threads may clone one net
    !> concurrently, while no thread runs it.
    subroutine clone_net(net, clone, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        type(clmlp_net), intent(out) :: clone
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_net(net, error)
        if (error%status == CLMLP_OK) call clone_instance(net%instance, clone%instance, error)
        call finish_creation(clone, error, stat, errmsg)
    end subroutine clone_net

    !> Creates a net that computes the outputs and then the Jacobians. `input` and
    !> `output` restrict the derivatives to the ports with those names.
    subroutine create_jacobian(net, jacobian_net, input, output, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        type(clmlp_net), intent(out) :: jacobian_net
        character(len=*), intent(in), optional :: input, output
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_net(net, error)
        if (error%status == CLMLP_OK) call differentiate_instance(net%instance, &
            JACOBIAN_DERIVATIVE, input, output, jacobian_net%instance, error)
        call finish_creation(jacobian_net, error, stat, errmsg)
    end subroutine create_jacobian

    !> Creates a net that computes the outputs and then the vector-Jacobian products. `input` and
    !> `output` restrict the derivatives to the ports with those names.
    subroutine create_vjp(net, vjp_net, input, output, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        type(clmlp_net), intent(out) :: vjp_net
        character(len=*), intent(in), optional :: input, output
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_net(net, error)
        if (error%status == CLMLP_OK) call differentiate_instance(net%instance, &
            VJP_DERIVATIVE, input, output, vjp_net%instance, error)
        call finish_creation(vjp_net, error, stat, errmsg)
    end subroutine create_vjp

    subroutine finish_creation(net, error, stat, errmsg)
        type(clmlp_net), intent(inout) :: net
        type(c_error), intent(in) :: error
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        if (associated(net%instance)) net%generation = net%instance%generation
        call report_status(error, stat, errmsg)
    end subroutine finish_creation

    !> Frees the net and invalidates every copy of the handle. Does nothing if it is not loaded.
    impure elemental subroutine destroy_net(net)
        class(clmlp_net), intent(inout) :: net

        if (is_loaded(net)) call destroy_instance(net%instance)
        nullify (net%instance)
    end subroutine destroy_net

    elemental logical function is_loaded(net)
        class(clmlp_net), intent(in) :: net

        is_loaded = associated(net%instance)
        if (is_loaded) is_loaded = net%instance%generation == net%generation
    end function is_loaded

    !> Initialises `error`.
    subroutine check_net(net, error)
        class(clmlp_net), intent(in) :: net
        type(c_error), intent(out) :: error

        error%status = CLMLP_OK
        if (.not. associated(net%instance)) then
            call reject_argument(error, "the net is not loaded")
        else if (.not. is_loaded(net)) then
            call reject_argument(error, "the net was destroyed through a copy of this handle")
        else if (net%instance%is_running) then
            call reject_argument(error, CONCURRENT_USE_MESSAGE)
        end if
    end subroutine check_net

    !> Describes the net's inputs and outputs, in the model's order.
    subroutine get_ports(net, inputs, outputs, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        type(clmlp_port), allocatable, intent(out), optional :: inputs(:), outputs(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_net(net, error)
        if (error%status == CLMLP_OK) then
            if (present(inputs)) call describe_ports(net%instance%inputs, inputs)
            if (present(outputs)) call describe_ports(net%instance%outputs, outputs)
        end if
        call report_status(error, stat, errmsg)
    end subroutine get_ports

    !> Compiles and allocates in advance for batches of min_row_count to max_row_count rows.
    subroutine prepare_net(net, min_row_count, max_row_count, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        integer, intent(in) :: min_row_count, max_row_count
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error
        integer(c_size_t) :: row_counts(2)

        row_counts = int([min_row_count, max_row_count], c_size_t)
        call check_net(net, error)
        if (any(row_counts < 0)) call reject_argument(error, "min_row_count and max_row_count "// &
            "are "//format_integer(row_counts(1))//" and "//format_integer(row_counts(2))// &
            ", expected at least 0")
        if (error%status == CLMLP_OK) then
            error%status = c_net_prepare(net%instance%handle, row_counts(1), row_counts(2), error)
        end if
        call report_status(error, stat, errmsg)
    end subroutine prepare_net

    !> A model's random values depend only on `seed` and on the row's index, which starts at
    !> row_index and increases with each row that the net runs.
    subroutine set_random_state(net, seed, row_index, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        integer(int64), intent(in) :: seed, row_index
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_net(net, error)
        if (error%status == CLMLP_OK) then
            call c_net_set_random_state(net%instance%handle, c_random_state(seed, row_index))
        end if
        call report_status(error, stat, errmsg)
    end subroutine set_random_state

    !> Copies the values of the input `name`, which stay set until they are replaced.
    subroutine set_input_array(net, name, array, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        type(array_view), intent(in) :: array
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error
        integer :: i

        call check_net(net, error)
        if (error%status == CLMLP_OK) call find_port(net%instance%inputs, "input", name, i, error)
        if (error%status == CLMLP_OK) then
            net%instance%is_running = .true.
            net%instance%outputs%has_values = .false.
            call store_input(net%instance%inputs(i), array, net%instance%element_type, error)
            call finish_run(net%instance, error)
        end if
        call report_status(error, stat, errmsg)
    end subroutine set_input_array

    !> Runs any net on the values from set_input, and keeps the results for get_output.
    subroutine run_stored_inputs(net, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_net(net, error)
        if (error%status == CLMLP_OK) then
            net%instance%is_running = .true.
            call run_on_stored_inputs(net%instance, error)
            call finish_run(net%instance, error)
        end if
        call report_status(error, stat, errmsg)
    end subroutine run_stored_inputs

    subroutine get_output_array(net, name, array, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        type(array_view), intent(in) :: array
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error
        integer :: i

        call check_net(net, error)
        if (error%status == CLMLP_OK) call find_port(net%instance%outputs, "output", name, i, error)
        if (error%status == CLMLP_OK) call read_output(net%instance%outputs(i), array, error)
        call report_status(error, stat, errmsg)
    end subroutine get_output_array

    !> Does nothing if `error` has a failure of the caller's checks.
    subroutine run_unless_failed(net, inputs, outputs, error)
        class(clmlp_net), intent(in) :: net
        type(array_view), intent(in) :: inputs(:), outputs(:)
        type(c_error), intent(inout) :: error

        if (error%status /= CLMLP_OK) return
        net%instance%is_running = .true.
        call run_on_arrays(net%instance, inputs, outputs, error)
        call finish_run(net%instance, error)
    end subroutine run_unless_failed

    !> is_running is not atomic, which would be slow, so two threads may both have started. The
    !> second to finish detects that.
    subroutine finish_run(instance, error)
        type(net_instance), intent(inout) :: instance
        type(c_error), intent(inout) :: error

        if (.not. instance%is_running) call reject_argument(error, CONCURRENT_USE_MESSAGE)
        instance%is_running = .false.
    end subroutine finish_run

    !> Returns true if contiguous arrays of this type and these widths can go to C unchanged.
    pure logical function can_use_fast_path(net, element_type, input_width, output_width)
        class(clmlp_net), intent(in) :: net
        integer(c_int), value :: element_type
        integer(c_size_t), value :: input_width, output_width

        can_use_fast_path = is_loaded(net)
        if (can_use_fast_path) can_use_fast_path = net%instance%element_type == element_type .and. &
            net%instance%fast_path_input_width == input_width .and. &
            net%instance%fast_path_output_width == output_width .and. .not. net%instance%is_running
    end function can_use_fast_path

    !> This is kept small enough to be inlined, because one row may take only 100 ns.
    subroutine run_fast_path(instance, x, y, row_count, error)
        type(net_instance), intent(inout), target :: instance
        type(c_ptr), value :: x, y
        integer(c_size_t), value :: row_count
        type(c_error), intent(out) :: error
        type(c_ptr) :: inputs(1), outputs(1)

        inputs(1) = x
        outputs(1) = y
        instance%is_running = .true.
        error%status = c_net_run_arrays(instance%handle, instance%element_type, inputs, outputs, &
            row_count, error)
        call finish_run(instance, error)
    end subroutine run_fast_path

    subroutine check_derivative_net(net, derivative, name, error)
        class(clmlp_net), intent(in) :: net
        integer, intent(in) :: derivative
        character(len=*), intent(in) :: name
        type(c_error), intent(out) :: error

        call check_net(net, error)
        if (error%status /= CLMLP_OK) return
        if (net%instance%derivative /= derivative) then
            call reject_argument(error, "run_"//name//" requires a net from create_"//name)
        end if
    end subroutine check_derivative_net

    !> A port's width is the product of two extents, which a transposed Jacobian would match too.
    subroutine check_jacobian_call(net, extents, input_width, output_width, error)
        class(clmlp_net), intent(in) :: net
        integer, intent(in) :: extents(:), input_width, output_width
        type(c_error), intent(out) :: error
        character(len=128) :: message

        call check_derivative_net(net, JACOBIAN_DERIVATIVE, "jacobian", error)
        if (error%status /= CLMLP_OK) return
        if (extents(1) == input_width .and. extents(2) == output_width) return
        write (message, "(4(a, i0), a)") "the first extents of jacobian are (", extents(1), ", ", &
            extents(2), "), expected those of x and y, (", input_width, ", ", output_width, ")"
        call reject_argument(error, trim(message))
    end subroutine check_jacobian_call

    ! The specific procedures of the generic bindings, for each rank and kind.

    subroutine run_row_real32(net, x, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real32), intent(in), target :: x(:)
        real(real32), intent(out), target :: y(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        if (is_contiguous(x) .and. is_contiguous(y) .and. &
            can_use_fast_path(net, CLMLP_FLOAT32, size(x, 1, c_size_t), size(y, 1, c_size_t))) then
            call run_fast_path(net%instance, c_loc(x(1)), c_loc(y(1)), 1_c_size_t, error)
            if (error%status == CLMLP_OK .and. .not. present(stat)) return
        else
            call check_net(net, error)
            call run_unless_failed(net, [wrap_array(x)], [wrap_array(y)], error)
        end if
        call report_status(error, stat, errmsg)
    end subroutine run_row_real32

    subroutine run_row_real64(net, x, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real64), intent(in), target :: x(:)
        real(real64), intent(out), target :: y(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        if (is_contiguous(x) .and. is_contiguous(y) .and. &
            can_use_fast_path(net, CLMLP_FLOAT64, size(x, 1, c_size_t), size(y, 1, c_size_t))) then
            call run_fast_path(net%instance, c_loc(x(1)), c_loc(y(1)), 1_c_size_t, error)
            if (error%status == CLMLP_OK .and. .not. present(stat)) return
        else
            call check_net(net, error)
            call run_unless_failed(net, [wrap_array(x)], [wrap_array(y)], error)
        end if
        call report_status(error, stat, errmsg)
    end subroutine run_row_real64

    subroutine run_batch_real32(net, x, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real32), intent(in), target :: x(:, :)
        real(real32), intent(out), target :: y(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error
        integer(c_size_t) :: row_count

        row_count = size(x, 2, c_size_t)
        if (is_contiguous(x) .and. is_contiguous(y) .and. row_count > 0 .and. &
            row_count == size(y, 2, c_size_t) .and. &
            can_use_fast_path(net, CLMLP_FLOAT32, size(x, 1, c_size_t), size(y, 1, c_size_t))) then
            call run_fast_path(net%instance, c_loc(x(1, 1)), c_loc(y(1, 1)), row_count, error)
            if (error%status == CLMLP_OK .and. .not. present(stat)) return
        else
            call check_net(net, error)
            call run_unless_failed(net, [wrap_array(x)], [wrap_array(y)], error)
        end if
        call report_status(error, stat, errmsg)
    end subroutine run_batch_real32

    subroutine run_batch_real64(net, x, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real64), intent(in), target :: x(:, :)
        real(real64), intent(out), target :: y(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error
        integer(c_size_t) :: row_count

        row_count = size(x, 2, c_size_t)
        if (is_contiguous(x) .and. is_contiguous(y) .and. row_count > 0 .and. &
            row_count == size(y, 2, c_size_t) .and. &
            can_use_fast_path(net, CLMLP_FLOAT64, size(x, 1, c_size_t), size(y, 1, c_size_t))) then
            call run_fast_path(net%instance, c_loc(x(1, 1)), c_loc(y(1, 1)), row_count, error)
            if (error%status == CLMLP_OK .and. .not. present(stat)) return
        else
            call check_net(net, error)
            call run_unless_failed(net, [wrap_array(x)], [wrap_array(y)], error)
        end if
        call report_status(error, stat, errmsg)
    end subroutine run_batch_real64

    subroutine run_jacobian_row_real32(net, x, y, jacobian, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real32), intent(in), target :: x(:)
        real(real32), intent(out), target :: y(:)
        real(real32), intent(out), target, contiguous :: jacobian(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        real(real32), pointer :: flattened(:)
        type(c_error) :: error

        call check_jacobian_call(net, shape(jacobian), size(x, 1), size(y, 1), error)
        flattened(1:size(jacobian)) => jacobian
        call run_unless_failed(net, [wrap_array(x)], [wrap_array(y), wrap_array(flattened)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_jacobian_row_real32

    subroutine run_jacobian_row_real64(net, x, y, jacobian, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real64), intent(in), target :: x(:)
        real(real64), intent(out), target :: y(:)
        real(real64), intent(out), target, contiguous :: jacobian(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        real(real64), pointer :: flattened(:)
        type(c_error) :: error

        call check_jacobian_call(net, shape(jacobian), size(x, 1), size(y, 1), error)
        flattened(1:size(jacobian)) => jacobian
        call run_unless_failed(net, [wrap_array(x)], [wrap_array(y), wrap_array(flattened)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_jacobian_row_real64

    subroutine run_jacobian_batch_real32(net, x, y, jacobian, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real32), intent(in), target :: x(:, :)
        real(real32), intent(out), target :: y(:, :)
        real(real32), intent(out), target, contiguous :: jacobian(:, :, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        real(real32), pointer :: flattened(:, :)
        type(c_error) :: error

        call check_jacobian_call(net, shape(jacobian), size(x, 1), size(y, 1), error)
        flattened(1:size(jacobian, 1)*size(jacobian, 2), 1:size(jacobian, 3)) => jacobian
        call run_unless_failed(net, [wrap_array(x)], [wrap_array(y), wrap_array(flattened)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_jacobian_batch_real32

    subroutine run_jacobian_batch_real64(net, x, y, jacobian, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real64), intent(in), target :: x(:, :)
        real(real64), intent(out), target :: y(:, :)
        real(real64), intent(out), target, contiguous :: jacobian(:, :, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        real(real64), pointer :: flattened(:, :)
        type(c_error) :: error

        call check_jacobian_call(net, shape(jacobian), size(x, 1), size(y, 1), error)
        flattened(1:size(jacobian, 1)*size(jacobian, 2), 1:size(jacobian, 3)) => jacobian
        call run_unless_failed(net, [wrap_array(x)], [wrap_array(y), wrap_array(flattened)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_jacobian_batch_real64

    subroutine run_vjp_row_real32(net, x, y_gradient, y, x_gradient, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real32), intent(in), target :: x(:), y_gradient(:)
        real(real32), intent(out), target :: y(:), x_gradient(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_derivative_net(net, VJP_DERIVATIVE, "vjp", error)
        call run_unless_failed(net, [wrap_array(x), wrap_array(y_gradient)], &
            [wrap_array(y), wrap_array(x_gradient)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_vjp_row_real32

    subroutine run_vjp_row_real64(net, x, y_gradient, y, x_gradient, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real64), intent(in), target :: x(:), y_gradient(:)
        real(real64), intent(out), target :: y(:), x_gradient(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_derivative_net(net, VJP_DERIVATIVE, "vjp", error)
        call run_unless_failed(net, [wrap_array(x), wrap_array(y_gradient)], &
            [wrap_array(y), wrap_array(x_gradient)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_vjp_row_real64

    subroutine run_vjp_batch_real32(net, x, y_gradient, y, x_gradient, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real32), intent(in), target :: x(:, :), y_gradient(:, :)
        real(real32), intent(out), target :: y(:, :), x_gradient(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_derivative_net(net, VJP_DERIVATIVE, "vjp", error)
        call run_unless_failed(net, [wrap_array(x), wrap_array(y_gradient)], &
            [wrap_array(y), wrap_array(x_gradient)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_vjp_batch_real32

    subroutine run_vjp_batch_real64(net, x, y_gradient, y, x_gradient, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        real(real64), intent(in), target :: x(:, :), y_gradient(:, :)
        real(real64), intent(out), target :: y(:, :), x_gradient(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg
        type(c_error) :: error

        call check_derivative_net(net, VJP_DERIVATIVE, "vjp", error)
        call run_unless_failed(net, [wrap_array(x), wrap_array(y_gradient)], &
            [wrap_array(y), wrap_array(x_gradient)], error)
        call report_status(error, stat, errmsg)
    end subroutine run_vjp_batch_real64

    subroutine set_input_row_real32(net, name, x, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real32), intent(in), target :: x(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call set_input_array(net, name, wrap_array(x), stat, errmsg)
    end subroutine set_input_row_real32

    subroutine set_input_row_real64(net, name, x, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real64), intent(in), target :: x(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call set_input_array(net, name, wrap_array(x), stat, errmsg)
    end subroutine set_input_row_real64

    subroutine set_input_batch_real32(net, name, x, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real32), intent(in), target :: x(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call set_input_array(net, name, wrap_array(x), stat, errmsg)
    end subroutine set_input_batch_real32

    subroutine set_input_batch_real64(net, name, x, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real64), intent(in), target :: x(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call set_input_array(net, name, wrap_array(x), stat, errmsg)
    end subroutine set_input_batch_real64

    subroutine get_output_row_real32(net, name, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real32), intent(out), target :: y(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call get_output_array(net, name, wrap_array(y), stat, errmsg)
    end subroutine get_output_row_real32

    subroutine get_output_row_real64(net, name, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real64), intent(out), target :: y(:)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call get_output_array(net, name, wrap_array(y), stat, errmsg)
    end subroutine get_output_row_real64

    subroutine get_output_batch_real32(net, name, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real32), intent(out), target :: y(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call get_output_array(net, name, wrap_array(y), stat, errmsg)
    end subroutine get_output_batch_real32

    subroutine get_output_batch_real64(net, name, y, stat, errmsg)
        class(clmlp_net), intent(in) :: net
        character(len=*), intent(in) :: name
        real(real64), intent(out), target :: y(:, :)
        integer, intent(out), optional :: stat
        character(len=*), intent(inout), optional :: errmsg

        call get_output_array(net, name, wrap_array(y), stat, errmsg)
    end subroutine get_output_batch_real64
end module clmlp
