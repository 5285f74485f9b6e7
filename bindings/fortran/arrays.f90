!> Views of the caller's arrays, and the contiguous copies that C may need instead.
module clmlp_arrays
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_int, c_intptr_t, c_loc, c_null_ptr, &
        c_ptr, c_size_t
    use, intrinsic :: iso_fortran_env, only: real32, real64
    use clmlp_c_api, only: CLMLP_ERROR_MEMORY, CLMLP_FLOAT32, CLMLP_FLOAT64, c_error, c_typed_array
    use clmlp_errors, only: set_error
    use clmlp_strings, only: format_integer
    implicit none
    private
    public :: array_view, wrap_array, staging_buffer
    public :: get_typed_array, copy_array, reserve_buffer

    !> Refers to an array of shape (features, rows), or to one row, with any strides.
    type :: array_view
        !> A pointer, unlike a c_ptr, tells the optimiser that a callee may write the array.
        real(real32), pointer :: first_element => null()
        integer(c_int) :: element_type = CLMLP_FLOAT32
        integer(c_size_t) :: extents(2) = 0
        integer(c_intptr_t) :: byte_strides(2) = 0
    end type array_view

    !> The actual argument must be a target, and must outlive the view.
    interface wrap_array
        module procedure wrap_batch_real32, wrap_batch_real64, wrap_row_real32, wrap_row_real64
    end interface wrap_array

    type :: staging_buffer
        private
        real(real64), allocatable :: storage(:)
    end type staging_buffer

contains

    !> next_feature and next_row are the addresses of the neighbours of the first element.
    subroutine set_addresses(array, first_element, next_feature, next_row)
        type(array_view), intent(inout) :: array
        type(c_ptr), value :: first_element, next_feature, next_row
        integer(c_intptr_t) :: address

        call c_f_pointer(first_element, array%first_element)
        address = transfer(first_element, address)
        array%byte_strides(1) = transfer(next_feature, address) - address
        array%byte_strides(2) = transfer(next_row, address) - address
    end subroutine set_addresses

    function wrap_batch_real32(values) result(array)
        real(real32), intent(in), target :: values(:, :)
        type(array_view) :: array

        array%element_type = CLMLP_FLOAT32
        array%extents = shape(values, c_size_t)
        if (any(array%extents == 0)) return
        call set_addresses(array, c_loc(values(1, 1)), c_loc(values(min(2, size(values, 1)), 1)), &
            c_loc(values(1, min(2, size(values, 2)))))
    end function wrap_batch_real32

    function wrap_batch_real64(values) result(array)
        real(real64), intent(in), target :: values(:, :)
        type(array_view) :: array

        array%element_type = CLMLP_FLOAT64
        array%extents = shape(values, c_size_t)
        if (any(array%extents == 0)) return
        call set_addresses(array, c_loc(values(1, 1)), c_loc(values(min(2, size(values, 1)), 1)), &
            c_loc(values(1, min(2, size(values, 2)))))
    end function wrap_batch_real64

    function wrap_row_real32(values) result(array)
        real(real32), intent(in), target :: values(:)
        type(array_view) :: array

        array%element_type = CLMLP_FLOAT32
        array%extents = [size(values, kind=c_size_t), 1_c_size_t]
        if (size(values) == 0) return
        call set_addresses(array, c_loc(values(1)), c_loc(values(min(2, size(values)))), &
            c_loc(values(1)))
    end function wrap_row_real32

    function wrap_row_real64(values) result(array)
        real(real64), intent(in), target :: values(:)
        type(array_view) :: array

        array%element_type = CLMLP_FLOAT64
        array%extents = [size(values, kind=c_size_t), 1_c_size_t]
        if (size(values) == 0) return
        call set_addresses(array, c_loc(values(1)), c_loc(values(min(2, size(values)))), &
            c_loc(values(1)))
    end function wrap_row_real64

    pure function get_contiguous_strides(array) result(byte_strides)
        type(array_view), intent(in) :: array
        integer(c_intptr_t) :: byte_strides(2)

        byte_strides(1) = merge(4, 8, array%element_type == CLMLP_FLOAT32)
        byte_strides(2) = byte_strides(1)*array%extents(1)
    end function get_contiguous_strides

    !> Requires a non-empty array. The address is NULL unless the array is contiguous.
    function get_typed_array(array) result(typed_array)
        type(array_view), intent(in) :: array
        type(c_typed_array) :: typed_array

        typed_array = c_typed_array(array%element_type, c_null_ptr)
        if (all(array%byte_strides == get_contiguous_strides(array) .or. array%extents == 1)) then
            typed_array%data = c_loc(array%first_element)
        end if
    end function get_typed_array

    !> The indices start at 0.
    function get_element_address(array, feature, row) result(address)
        type(array_view), intent(in) :: array
        integer(c_size_t), value :: feature, row
        type(c_ptr) :: address

        address = transfer(transfer(c_loc(array%first_element), 0_c_intptr_t) + &
            feature*array%byte_strides(1) + row*array%byte_strides(2), address)
    end function get_element_address

    !> `source` has the shape of `destination`, or is one row, which is repeated. The arguments are
    !> values, so that the optimiser can keep them in registers.
    subroutine copy_array(source, destination)
        type(array_view), value :: source, destination
        real(real32), pointer :: element32
        real(real64), pointer :: element64
        real(real64) :: element
        integer(c_size_t) :: feature, row

        do row = 0, destination%extents(2) - 1
            do feature = 0, destination%extents(1) - 1
                if (source%element_type == CLMLP_FLOAT32) then
                    call c_f_pointer(get_element_address(source, feature, row), element32)
                    element = real(element32, real64)
                else
                    call c_f_pointer(get_element_address(source, feature, row), element64)
                    element = element64
                end if
                if (destination%element_type == CLMLP_FLOAT32) then
                    call c_f_pointer(get_element_address(destination, feature, row), element32)
                    element32 = real(element, real32)
                else
                    call c_f_pointer(get_element_address(destination, feature, row), element64)
                    element64 = element
                end if
            end do
        end do
    end subroutine copy_array

    !> Makes `array` a contiguous part of `buffer`, which grows if necessary.
    subroutine reserve_buffer(buffer, element_type, extents, array, error)
        type(staging_buffer), intent(inout), target :: buffer
        integer(c_int), intent(in) :: element_type
        integer(c_size_t), intent(in) :: extents(2)
        type(array_view), intent(out) :: array
        type(c_error), intent(inout) :: error
        integer(c_size_t) :: word_count
        integer :: status

        array%element_type = element_type
        array%extents = extents
        array%byte_strides = get_contiguous_strides(array)
        word_count = (array%byte_strides(2)*extents(2) + 7)/8
        if (allocated(buffer%storage)) then
            if (size(buffer%storage, kind=c_size_t) < word_count) deallocate (buffer%storage)
        end if
        if (.not. allocated(buffer%storage)) then
            allocate (buffer%storage(word_count), stat=status)
            if (status /= 0) then
                call set_error(error, CLMLP_ERROR_MEMORY, "cannot allocate "// &
                    format_integer(8*word_count)//" bytes for a contiguous copy of an array")
                return
            end if
        end if
        call c_f_pointer(c_loc(buffer%storage), array%first_element)
    end subroutine reserve_buffer
end module clmlp_arrays
