!> Creates instances from a model file or from another instance. `instance` is null on failure.
module clmlp_construction
    use, intrinsic :: iso_c_binding, only: c_int, c_loc, c_null_char, c_null_ptr, c_ptr, c_size_t, &
        c_sizeof
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use clmlp_c_api, only: CLMLP_FLOAT64, CLMLP_OK, CLMLP_PRECISION_FLOAT32, &
        CLMLP_PRECISION_FLOAT64, CLMLP_PRECISION_MODEL, c_derivative_options, c_error, &
        c_load_options, c_model_destroy, c_model_jacobian, c_model_load, c_model_vjp, c_net_clone, &
        c_net_create, c_net_model, c_net_options, c_net_prepare
    use clmlp_devices, only: open_device, release_device, shared_device
    use clmlp_errors, only: reject_argument
    use clmlp_instances, only: JACOBIAN_DERIVATIVE, NO_DERIVATIVE, create_instance, &
        destroy_instance, net_instance
    use clmlp_strings, only: c_string, format_integer, make_c_string
    implicit none
    private
    public :: load_instance, clone_instance, differentiate_instance

contains

    subroutine instantiate_model(model, device, precision, derivative, instance, error)
        type(c_ptr), intent(in) :: model
        type(shared_device), pointer, intent(in) :: device
        integer(c_int), intent(in) :: precision
        integer, intent(in) :: derivative
        type(net_instance), pointer, intent(inout) :: instance
        type(c_error), intent(inout) :: error
        type(c_net_options) :: options
        type(c_ptr) :: handle

        options%struct_size = c_sizeof(options)
        options%precision = precision
        error%status = c_net_create(device%handle, model, options, handle, error)
        if (error%status /= CLMLP_OK) return
        instance => create_instance(handle, device, derivative)
        ! This packs the weights, so that clones share them. Another device would compile kernels
        ! that the caller's row counts may not need.
        if (device%is_host) error%status = c_net_prepare(handle, 1_c_size_t, 1_c_size_t, error)
        if (error%status == CLMLP_OK) return
        call destroy_instance(instance)
        nullify (instance)
    end subroutine instantiate_model

    subroutine load_model(path, outputs, layers, model, error)
        character(len=*), intent(in) :: path
        character(len=*), intent(in), optional :: outputs(:), layers
        type(c_ptr), intent(out) :: model
        type(c_error), intent(inout) :: error
        type(c_load_options) :: options
        type(c_string), target :: layers_storage
        type(c_string), allocatable, target :: name_storage(:)
        type(c_ptr), allocatable, target :: name_addresses(:)
        integer :: i

        options%struct_size = c_sizeof(options)
        call make_c_string(layers, layers_storage, options%layers)
        if (present(outputs)) then
            allocate (name_storage(size(outputs)), name_addresses(size(outputs)))
            do i = 1, size(outputs)
                ! Blank elements are the unused part of an array from a namelist.
                if (outputs(i) == "") cycle
                options%output_count = options%output_count + 1
                call make_c_string(outputs(i), name_storage(i), &
                    name_addresses(options%output_count))
                options%outputs = c_loc(name_addresses)
            end do
        end if
        error%status = c_model_load(trim(path)//c_null_char, options, model, error)
    end subroutine load_model

    subroutine convert_real_kind(real_kind, precision, error)
        integer, intent(in), optional :: real_kind
        integer(c_int), intent(out) :: precision
        type(c_error), intent(inout) :: error

        precision = CLMLP_PRECISION_MODEL
        if (.not. present(real_kind)) return
        select case (real_kind)
        case (real32)
            precision = CLMLP_PRECISION_FLOAT32
        case (real64)
            precision = CLMLP_PRECISION_FLOAT64
        case default
            call reject_argument(error, "precision is "// &
                format_integer(int(real_kind, c_size_t))//", expected the kind real32 or real64")
        end select
    end subroutine convert_real_kind

    subroutine load_instance(path, selector, real_kind, thread_count, outputs, layers, instance, &
        error)
        character(len=*), intent(in) :: path
        character(len=*), intent(in), optional :: selector, outputs(:), layers
        integer, intent(in), optional :: real_kind, thread_count
        type(net_instance), pointer, intent(out) :: instance
        type(c_error), intent(inout) :: error
        type(shared_device), pointer :: device
        type(c_ptr) :: model
        integer(c_int) :: precision

        nullify (instance)
        call convert_real_kind(real_kind, precision, error)
        if (error%status /= CLMLP_OK) return
        model = c_null_ptr
        call open_device(selector, thread_count, device, error)
        if (error%status == CLMLP_OK) call load_model(path, outputs, layers, model, error)
        if (error%status == CLMLP_OK) then
            call instantiate_model(model, device, precision, NO_DERIVATIVE, instance, error)
        end if
        call c_model_destroy(model)
        call release_device(device)
    end subroutine load_instance

    subroutine clone_instance(source, instance, error)
        type(net_instance), intent(in) :: source
        type(net_instance), pointer, intent(out) :: instance
        type(c_error), intent(inout) :: error
        type(c_ptr) :: handle

        nullify (instance)
        error%status = c_net_clone(source%handle, handle, error)
        if (error%status == CLMLP_OK) then
            instance => create_instance(handle, source%device, source%derivative)
        end if
    end subroutine clone_instance

    subroutine differentiate_instance(source, derivative, input, output, instance, error)
        type(net_instance), intent(in) :: source
        integer, intent(in) :: derivative
        character(len=*), intent(in), optional :: input, output
        type(net_instance), pointer, intent(out) :: instance
        type(c_error), intent(inout) :: error
        type(c_derivative_options) :: options
        type(c_string), target :: input_storage, output_storage
        type(c_ptr) :: model
        integer(c_int) :: precision

        nullify (instance)
        options%struct_size = c_sizeof(options)
        call make_c_string(input, input_storage, options%input)
        call make_c_string(output, output_storage, options%output)
        if (derivative == JACOBIAN_DERIVATIVE) then
            error%status = c_model_jacobian(c_net_model(source%handle), options, model, error)
        else
            error%status = c_model_vjp(c_net_model(source%handle), options, model, error)
        end if
        if (error%status /= CLMLP_OK) return
        precision = merge(CLMLP_PRECISION_FLOAT64, CLMLP_PRECISION_FLOAT32, &
            source%element_type == CLMLP_FLOAT64)
        call instantiate_model(model, source%device, precision, derivative, instance, error)
        call c_model_destroy(model)
    end subroutine differentiate_instance
end module clmlp_construction
