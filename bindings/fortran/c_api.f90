!> The part of clmlp/clmlp.h that the module uses. The type c_X mirrors the struct clmlp_X, and the
!> procedure c_X calls the function clmlp_X.
module clmlp_c_api
    use, intrinsic :: iso_c_binding, only: c_bool, c_char, c_int, c_int32_t, c_int64_t, &
        c_funptr, c_null_funptr, c_null_ptr, c_ptr, c_size_t
    implicit none
    public

    enum, bind(c)
        enumerator :: CLMLP_OK = 0
        enumerator :: CLMLP_ERROR_ARGUMENT = 1
        enumerator :: CLMLP_ERROR_MEMORY = 2
        enumerator :: CLMLP_ERROR_IO = 3
        enumerator :: CLMLP_ERROR_FORMAT = 4
        enumerator :: CLMLP_ERROR_UNSUPPORTED = 5
        enumerator :: CLMLP_ERROR_LIMIT = 6
        enumerator :: CLMLP_ERROR_NO_DEVICE = 7
        enumerator :: CLMLP_ERROR_OPENCL = 8
        enumerator :: CLMLP_ERROR_DIVERGED = 9
    end enum

    enum, bind(c)
        enumerator :: CLMLP_FLOAT32 = 0
        enumerator :: CLMLP_FLOAT64 = 1
        enumerator :: CLMLP_STRING = 13
    end enum

    enum, bind(c)
        enumerator :: CLMLP_PRECISION_MODEL = 0
        enumerator :: CLMLP_PRECISION_FLOAT32 = 1
        enumerator :: CLMLP_PRECISION_FLOAT64 = 2
    end enum

    integer(c_int), parameter :: CLMLP_MAX_RANK = 8

    ! It has no default initialisation, which would cost as much as a run of one row.
    type, bind(c) :: c_error
        integer(c_int) :: status
        character(kind=c_char) :: message(2048)
    end type c_error

    type, bind(c) :: c_device_options
        integer(c_size_t) :: struct_size = 0
        type(c_funptr) :: log = c_null_funptr
        type(c_ptr) :: log_context = c_null_ptr
        logical(c_bool) :: no_cache = .false.
        type(c_ptr) :: cache_folder = c_null_ptr
        integer(c_int64_t) :: cache_bytes = 0
        integer(c_size_t) :: host_thread_count = 0
    end type c_device_options

    type, bind(c) :: c_load_options
        integer(c_size_t) :: struct_size = 0
        type(c_ptr) :: outputs = c_null_ptr
        integer(c_size_t) :: output_count = 0
        type(c_ptr) :: layers = c_null_ptr
        type(c_ptr) :: data_folder = c_null_ptr
    end type c_load_options

    type, bind(c) :: c_port
        type(c_ptr) :: name
        integer(c_size_t) :: width
        integer(c_int) :: type
        integer(c_size_t) :: rank
        integer(c_size_t) :: row_axes
        integer(c_int64_t) :: shape(CLMLP_MAX_RANK)
        logical(c_bool) :: unused
        type(c_ptr) :: constant
        type(c_ptr) :: labels
        integer(c_size_t) :: label_count
        type(c_ptr) :: column_names
        logical(c_bool) :: requires_exact_integers
    end type c_port

    type, bind(c) :: c_random_state
        integer(c_int64_t) :: seed
        integer(c_int64_t) :: row_index
    end type c_random_state

    type, bind(c) :: c_derivative_options
        integer(c_size_t) :: struct_size = 0
        type(c_ptr) :: input = c_null_ptr
        type(c_ptr) :: output = c_null_ptr
        logical(c_bool) :: no_values = .false.
    end type c_derivative_options

    type, bind(c) :: c_net_options
        integer(c_size_t) :: struct_size = 0
        integer(c_int) :: route = 0
        integer(c_int) :: precision = 0
        logical(c_bool) :: no_collapse = .false.
        type(c_ptr) :: profile = c_null_ptr
        logical(c_bool) :: half_weights = .false.
        integer(c_int32_t) :: reserved = 0
        integer(c_int) :: compute_type = 0
    end type c_net_options

    type, bind(c) :: c_typed_array
        integer(c_int) :: type
        type(c_ptr) :: data
    end type c_typed_array

    interface
        function c_device_open(selector, out, err) bind(c, name="clmlp_device_open")
            import
            implicit none
            character(kind=c_char), intent(in) :: selector(*)
            type(c_ptr), intent(out) :: out
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_device_open
        end function c_device_open

        function c_device_configure(device, options, err) bind(c, name="clmlp_device_configure")
            import
            implicit none
            type(c_ptr), value :: device
            type(c_device_options), intent(in) :: options
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_device_configure
        end function c_device_configure

        subroutine c_device_destroy(device) bind(c, name="clmlp_device_destroy")
            import
            implicit none
            type(c_ptr), value :: device
        end subroutine c_device_destroy

        function c_model_load(path, options, out, err) bind(c, name="clmlp_model_load")
            import
            implicit none
            character(kind=c_char), intent(in) :: path(*)
            type(c_load_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_model_load
        end function c_model_load

        subroutine c_model_destroy(model) bind(c, name="clmlp_model_destroy")
            import
            implicit none
            type(c_ptr), value :: model
        end subroutine c_model_destroy

        function c_model_input(model, index) bind(c, name="clmlp_model_input")
            import
            implicit none
            type(c_ptr), value :: model
            integer(c_size_t), value :: index
            type(c_ptr) :: c_model_input
        end function c_model_input

        function c_model_output(model, index) bind(c, name="clmlp_model_output")
            import
            implicit none
            type(c_ptr), value :: model
            integer(c_size_t), value :: index
            type(c_ptr) :: c_model_output
        end function c_model_output

        function c_model_vjp(model, options, out, err) bind(c, name="clmlp_model_vjp")
            import
            implicit none
            type(c_ptr), value :: model
            type(c_derivative_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_model_vjp
        end function c_model_vjp

        function c_model_jacobian(model, options, out, err) bind(c, name="clmlp_model_jacobian")
            import
            implicit none
            type(c_ptr), value :: model
            type(c_derivative_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_model_jacobian
        end function c_model_jacobian

        function c_net_create(device, model, options, out, err) bind(c, name="clmlp_net_create")
            import
            implicit none
            type(c_ptr), value :: device, model
            type(c_net_options), intent(in) :: options
            type(c_ptr), intent(out) :: out
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_net_create
        end function c_net_create

        function c_net_prepare(net, min_row_count, max_row_count, err) &
            bind(c, name="clmlp_net_prepare")
            import
            implicit none
            type(c_ptr), value :: net
            integer(c_size_t), value :: min_row_count, max_row_count
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_net_prepare
        end function c_net_prepare

        function c_net_clone(net, out, err) bind(c, name="clmlp_net_clone")
            import
            implicit none
            type(c_ptr), value :: net
            type(c_ptr), intent(out) :: out
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_net_clone
        end function c_net_clone

        function c_net_model(net) bind(c, name="clmlp_net_model")
            import
            implicit none
            type(c_ptr), value :: net
            type(c_ptr) :: c_net_model
        end function c_net_model

        function c_net_precision(net) bind(c, name="clmlp_net_precision")
            import
            implicit none
            type(c_ptr), value :: net
            integer(c_int) :: c_net_precision
        end function c_net_precision

        function c_net_run_arrays(net, type, inputs, outputs, row_count, err) &
            bind(c, name="clmlp_net_run_arrays")
            import
            implicit none
            type(c_ptr), value :: net
            integer(c_int), value :: type
            type(c_ptr), intent(in) :: inputs(*)
            type(c_ptr), intent(inout) :: outputs(*)
            integer(c_size_t), value :: row_count
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_net_run_arrays
        end function c_net_run_arrays

        function c_net_run_typed(net, inputs, outputs, row_count, err) &
            bind(c, name="clmlp_net_run_typed")
            import
            implicit none
            type(c_ptr), value :: net
            type(c_typed_array), intent(in) :: inputs(*)
            type(c_ptr), intent(inout) :: outputs(*)
            integer(c_size_t), value :: row_count
            type(c_error), intent(inout) :: err
            integer(c_int) :: c_net_run_typed
        end function c_net_run_typed

        subroutine c_net_set_random_state(net, state) bind(c, name="clmlp_net_set_random_state")
            import
            implicit none
            type(c_ptr), value :: net
            type(c_random_state), value :: state
        end subroutine c_net_set_random_state

        subroutine c_net_destroy(net) bind(c, name="clmlp_net_destroy")
            import
            implicit none
            type(c_ptr), value :: net
        end subroutine c_net_destroy
    end interface
end module clmlp_c_api
