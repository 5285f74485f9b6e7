!> The state behind a clmlp_net, and its lifetime.
!>
!> Fortran copies derived types without calling user code, for example in sourced allocation and in
!> OpenMP's firstprivate, so neither a finaliser nor a reference count can know the last copy.
!> Instead, an instance is recycled but never deallocated, and its generation number identifies the
!> handles that are still valid.
module clmlp_instances
    use, intrinsic :: iso_c_binding, only: c_int, c_null_ptr, c_ptr, c_size_t
    use, intrinsic :: iso_fortran_env, only: int8, int64
    use clmlp_c_api, only: CLMLP_STRING, c_net_destroy, c_net_model, c_net_precision, c_typed_array
    use clmlp_devices, only: release_device, retain_device, shared_device
    use clmlp_ports, only: list_ports, port_binding
    implicit none
    private
    public :: net_instance, create_instance, destroy_instance

    integer, parameter, public :: NO_DERIVATIVE = 0, JACOBIAN_DERIVATIVE = 1, VJP_DERIVATIVE = 2
    integer, parameter :: CACHE_LINE_BYTES = 128

    type :: net_instance
        integer(int64) :: generation = 0
        type(c_ptr) :: handle = c_null_ptr
        integer(c_int) :: element_type = 0
        !> The widths of arrays that can go to C unchanged, or -1 unless the model has exactly one
        !> numeric input and one output.
        integer(c_size_t) :: fast_path_input_width = -1, fast_path_output_width = -1
        logical :: is_running = .false.
        integer :: derivative = NO_DERIVATIVE
        type(shared_device), pointer :: device => null()
        type(port_binding), allocatable :: inputs(:), outputs(:)
        type(c_typed_array), allocatable :: input_arrays(:)
        type(c_ptr), allocatable :: output_addresses(:)
        type(net_instance), pointer :: next_free => null()
        !> Every run writes is_running, so the instances of two threads must not share a cache line.
        integer(int8) :: padding(CACHE_LINE_BYTES) = 0
    end type net_instance

    type(net_instance), pointer :: free_list => null()

contains

    !> Takes ownership of the C net `handle`.
    function create_instance(handle, device, derivative) result(instance)
        type(c_ptr), intent(in) :: handle
        type(shared_device), pointer, intent(in) :: device
        integer, intent(in) :: derivative
        type(net_instance), pointer :: instance

        !$omp critical (clmlp_free_list)
        instance => free_list
        if (associated(instance)) free_list => instance%next_free
        !$omp end critical (clmlp_free_list)
        if (.not. associated(instance)) allocate (instance)

        call retain_device(device)
        instance%device => device
        instance%handle = handle
        instance%derivative = derivative
        instance%element_type = c_net_precision(handle)
        call list_ports(c_net_model(handle), .false., instance%inputs)
        call list_ports(c_net_model(handle), .true., instance%outputs)
        allocate (instance%input_arrays(size(instance%inputs)))
        allocate (instance%output_addresses(size(instance%outputs)))
        instance%fast_path_input_width = -1
        instance%fast_path_output_width = -1
        if (size(instance%inputs) /= 1 .or. size(instance%outputs) /= 1) return
        if (instance%inputs(1)%port%type == CLMLP_STRING) return
        if (.not. instance%outputs(1)%needs_array) return
        instance%fast_path_input_width = instance%inputs(1)%port%width
        instance%fast_path_output_width = instance%outputs(1)%port%width
    end function create_instance

    subroutine destroy_instance(instance)
        type(net_instance), pointer, intent(in) :: instance

        instance%generation = instance%generation + 1
        call c_net_destroy(instance%handle)
        call release_device(instance%device)
        deallocate (instance%inputs, instance%outputs)
        deallocate (instance%input_arrays, instance%output_addresses)
        !$omp critical (clmlp_free_list)
        instance%next_free => free_list
        free_list => instance
        !$omp end critical (clmlp_free_list)
    end subroutine destroy_instance
end module clmlp_instances
