!> Reference-counted devices, so that the nets of a device may be destroyed in any order.
module clmlp_devices
    use, intrinsic :: iso_c_binding, only: c_null_char, c_null_ptr, c_ptr, c_size_t, c_sizeof
    use clmlp_c_api, only: CLMLP_OK, c_device_configure, c_device_destroy, c_device_open, &
        c_device_options, c_error
    use clmlp_errors, only: reject_argument
    use clmlp_strings, only: format_integer
    implicit none
    private
    public :: shared_device, open_device, retain_device, release_device

    type :: shared_device
        type(c_ptr) :: handle = c_null_ptr
        logical :: is_host = .false.
        integer :: reference_count = 1
    end type shared_device

contains

    !> The default is the host, unlike in C. An automatic device would start a thread for every
    !> processor in each MPI rank, and its results could differ between runs.
    subroutine get_default_selector(selector)
        character(len=:), allocatable, intent(out) :: selector
        integer :: length

        call get_environment_variable("CLMLP_DEVICE", length=length)
        if (length == 0) then
            selector = "host"
        else
            allocate (character(len=length) :: selector)
            call get_environment_variable("CLMLP_DEVICE", selector)
        end if
    end subroutine get_default_selector

    !> The caller releases `device`, also after a failure.
    subroutine open_device(selector, thread_count, device, error)
        character(len=*), intent(in), optional :: selector
        integer, intent(in), optional :: thread_count
        type(shared_device), pointer, intent(out) :: device
        type(c_error), intent(inout) :: error
        character(len=:), allocatable :: effective_selector
        type(c_device_options) :: options

        allocate (device)
        if (present(selector)) then
            effective_selector = trim(selector)
        else
            call get_default_selector(effective_selector)
        end if
        device%is_host = effective_selector == "host"
        error%status = c_device_open(effective_selector//c_null_char, device%handle, error)
        if (error%status /= CLMLP_OK .or. .not. present(thread_count)) return
        if (thread_count < 1) then
            call reject_argument(error, "thread_count is "// &
                format_integer(int(thread_count, c_size_t))//", expected at least 1")
            return
        end if
        options%struct_size = c_sizeof(options)
        options%host_thread_count = int(thread_count, c_size_t)
        error%status = c_device_configure(device%handle, options, error)
    end subroutine open_device

    subroutine retain_device(device)
        type(shared_device), intent(inout) :: device

        !$omp critical (clmlp_device_references)
        device%reference_count = device%reference_count + 1
        !$omp end critical (clmlp_device_references)
    end subroutine retain_device

    subroutine release_device(device)
        type(shared_device), pointer, intent(inout) :: device
        integer :: reference_count

        !$omp critical (clmlp_device_references)
        device%reference_count = device%reference_count - 1
        reference_count = device%reference_count
        !$omp end critical (clmlp_device_references)
        if (reference_count == 0) then
            call c_device_destroy(device%handle)
            deallocate (device)
        end if
        nullify (device)
    end subroutine release_device
end module clmlp_devices
